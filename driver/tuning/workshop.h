// What the phases of one tuning run share: the runners, the log and the clock.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "autotune/budget.h"
#include "autotune/log.h"
#include "autotune/runner_pool.h"
#include "ir/target.h"

namespace kiln::tuning {

struct Workshop {
  /// Reads what the log already holds.
  Workshop(Target for_target, autotune::RunnerPool& runners, const autotune::Budget& time,
           const std::filesystem::path& path);

  [[nodiscard]] autotune::Key key(const std::string& kernel) const;
  [[nodiscard]] std::vector<autotune::Record> records_of(const std::string& kernel) const;
  /// With the threads, the tolerance and the time-out filled in.
  [[nodiscard]] runner::Experiment experiment(std::vector<runner::Candidate> candidates, runner::Image reference) const;
  /// Completes a record from its measurement, and adds it to the file and to `log`.
  void append(autotune::Record record, const runner::Measurement& measurement);

  Target target;
  autotune::RunnerPool& pool;
  const autotune::Budget& budget;
  autotune::LogWriter writer;
  autotune::Log log;
  double timeout_seconds = 10;

  /// Receive a line that is to stay, and what is going on now.
  std::function<void(const std::string&)> note = [](const std::string&) {};
  std::function<void(const std::string&)> show = [](const std::string&) {};
};

/// How a candidate fared against the one that it took turns with.
struct Comparison {
  double ratio = 1;   ///< The median of the rounds' ratios of time, in which slow drifts cancel.
  bool wins = false;  ///< Whether it was faster in clearly more than half of the rounds.
};

Comparison compare(const runner::Measurement& candidate, const runner::Measurement& standard);

}  // namespace kiln::tuning
