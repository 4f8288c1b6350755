// The parts that a profile's page and a search's page share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/report/html.h"

namespace kiln::runner {

struct TimedKernel {
  std::string name;
  std::vector<std::string> nodes;
  std::string schedule;  ///< Its first word is the implementation, which decides its colour.
  double flops = 0;      ///< These and the times are for all of its uses together.
  double bytes = 0;
  double ms = 0;
  std::optional<double> untuned_ms;
};

/// A table with bars, the slowest first.
Html time_per_kernel(const std::vector<TimedKernel>& kernels);

/// A bar for each implementation.
Html time_per_implementation(const std::vector<TimedKernel>& kernels);

Html roofline(const std::vector<TimedKernel>& kernels, std::optional<double> peak_gflops);

}  // namespace kiln::runner
