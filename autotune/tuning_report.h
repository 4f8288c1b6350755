// What a search did, for its table and its page.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "autotune/worker/experiment.h"
#include "ops/implementation.h"

namespace kiln::autotune {

struct TuningReport {
  struct Trial {
    Outcome outcome = Outcome::ok;
    double ms = 0;
    std::optional<double> predicted;  ///< The cost model's score before the measurement. Higher means faster.
  };

  struct Kernel {
    std::string description;
    std::vector<std::string> nodes;  ///< The model's names for its uses.
    int64_t uses = 1;
    double flops = 0;  ///< Of one use, as are the bytes and times.
    double bytes = 0;
    double default_ms = 0;
    double tuned_ms = 0;
    Choice choice;              ///< The one that was kept.
    bool is_default = true;     ///< Whether that is the schedule that it would have untuned.
    std::vector<Trial> trials;  ///< In order.
  };

  /// The model's estimated time, at some moment of the search.
  struct Moment {
    double seconds = 0;
    double ms = 0;
  };

  std::string model;
  std::string target;
  std::string device;
  int threads = 1;
  double seconds = 0;     ///< That tuning took.
  double default_ms = 0;  ///< Of the whole model. 0 if it was not timed.
  double tuned_ms = 0;
  double noise = 0;      ///< Of their ratio, as a share of it.
  int64_t trials = 0;    ///< Also those of sections, and of layouts that were not kept, which `kernels` lacks.
  int64_t failures = 0;  ///< Among them.
  std::optional<double> peak_gflops;
  std::vector<Moment> history;
  std::vector<Kernel> kernels;
};

}  // namespace kiln::autotune
