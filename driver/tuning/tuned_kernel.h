// One distinct kernel while it is being tuned: its search, its measurements and their records.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "autotune/search.h"
#include "autotune/tuning_report.h"
#include "driver/tuning/workshop.h"
#include "graph/layer.h"

namespace kiln::tuning {

class TunedKernel {
 public:
  struct Best {
    autotune::Choice choice;
    double ms = 0;
  };

  /// Takes up where the log leaves off. `network_bytes` decides how cold the weights are.
  TunedKernel(Layer layer, autotune::Task task, uint64_t network_bytes, Workshop& workshop);
  TunedKernel(const TunedKernel&) = delete;
  TunedKernel& operator=(const TunedKernel&) = delete;

  /// Proposes, compiles and measures up to `count` candidates. The first ever is the default.
  void search(size_t count, const autotune::CostModel& model, double deadline);
  /// Each is compiled, checked against the default, timed and logged. No more start after the deadline.
  void measure(std::span<const autotune::Proposal> proposals, double deadline);
  /// Has the search try the leaders of a similar kernel first.
  void imitate(const TunedKernel& other, size_t count);
  /// The least of many noisy times flatters its owner, so the leaders are timed again, in turns with the default.
  void time_finalists();

  [[nodiscard]] const Layer& layer() const { return layer_; }
  [[nodiscard]] const autotune::Task& task() const { return task_; }
  [[nodiscard]] const std::vector<autotune::Trial>& trials() const { return search_.trials(); }
  /// Only those of this run, in order.
  [[nodiscard]] const std::vector<autotune::TuningReport::Trial>& history() const { return history_; }
  [[nodiscard]] size_t stale_records() const { return stale_records_; }
  /// Both are nothing until the default has been timed.
  [[nodiscard]] const std::optional<Best>& standard() const { return standard_; }
  [[nodiscard]] std::optional<Best> best() const;
  /// Whether no more can be learnt: the space is exhausted, or the default itself fails.
  [[nodiscard]] bool is_finished() const { return is_finished_; }
  /// Including its share of proposing and compiling. Nothing before the first.
  [[nodiscard]] std::optional<double> seconds_for_trial() const;

 private:
  void resume();
  [[nodiscard]] runner::Experiment trial_of(const runner::Candidate& candidate, const autotune::Choice& choice) const;
  /// The candidate's time as it would have been when the default was first timed.
  runner::Measurement without_drift(const std::vector<runner::Measurement>& measurements);
  void observe(const autotune::Trial& trial);
  void record(const autotune::Proposal& proposal, const runner::Measurement& measurement);
  [[nodiscard]] autotune::Record blank_record(autotune::Record::Kind kind, const autotune::Choice& choice) const;
  /// Also compiles the default, the first time, as the reference.
  std::vector<OrRefusal<runner::Candidate>> compile(std::vector<autotune::Choice> choices);

  Layer layer_;
  autotune::Task task_;
  uint64_t network_bytes_;
  Workshop& workshop_;
  autotune::Search search_;
  std::optional<runner::Candidate> reference_;
  std::optional<Best> standard_;
  double yardstick_ms_ = 0;     ///< The default's latest time.
  std::optional<Best> winner_;  ///< Of the finalists.
  std::vector<autotune::TuningReport::Trial> history_;
  size_t stale_records_ = 0;
  double seconds_ = 0;
  bool is_finished_ = false;
};

}  // namespace kiln::tuning
