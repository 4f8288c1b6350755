// What the phases of one tuning run share: the runners, the log and the clock.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "autotune/budget.h"
#include "autotune/client/runner_pool.h"
#include "autotune/log/log.h"
#include "ir/target/target.h"

namespace kiln::autotune {

struct Context {
  /// Reads what the log already holds.
  Context(Target for_target, RunnerPool& runners, const Budget& time, const std::filesystem::path& path);

  [[nodiscard]] Key key(const std::string& kernel) const;
  /// With the threads, the tolerance and the time-out filled in.
  [[nodiscard]] Experiment experiment(std::vector<CandidateModule> candidates, Image reference) const;
  /// Completes a record from its measurement, and adds it to the file and to `log`.
  void append(Record record, const Measurement& measurement);

  Target target;
  RunnerPool& pool;
  const Budget& budget;
  LogWriter writer;
  Log log;
  std::vector<Record> own;  ///< The log's records for this device and thread count.
  double tolerance = 2e-4;  ///< See `Experiment`.
  double timeout_seconds = 10;
  int64_t trials = 0;    ///< Of this run.
  int64_t failures = 0;  ///< Among them.

  /// Receive a line that is to stay, and what is going on now.
  std::function<void(const std::string&)> note = [](const std::string&) {};
  std::function<void(const std::string&)> show = [](const std::string&) {};
};

/// How a candidate fared against the one that it took turns with.
struct Comparison {
  double ratio = 1;   ///< The median of the rounds' ratios of time, in which slow drifts cancel.
  double noise = 0;   ///< Half the width of the ratio's 95% confidence interval, as a share of it.
  bool wins = false;  ///< Whether it was faster in clearly more than half of the rounds.
};

Comparison compare(const Measurement& candidate, const Measurement& baseline);

/// Of hundreds of noisy trials the fastest is the luckiest, and would then hide every real gain. So one that beats the
/// leader is timed up to twice more, while it still does, and keeps its slowest time or its failure.
Measurement confirm_lead(Measurement first, double leader_ms, const std::function<Measurement()>& time_again);

}  // namespace kiln::autotune
