// One distinct kernel while it is being tuned: its search, its measurements and their records.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "autotune/context.h"
#include "autotune/search/improvements.h"
#include "autotune/search/search.h"
#include "autotune/tuning_report.h"
#include "graph/layer.h"

namespace kiln::autotune {

class TunedKernel {
 public:
  struct Best {
    Choice choice;
    double ms = 0;
  };

  /// Takes up where the log leaves off. `network_bytes` decides how cold the weights are.
  TunedKernel(Layer layer, Task task, uint64_t network_bytes, Context& context);
  TunedKernel(const TunedKernel&) = delete;
  TunedKernel& operator=(const TunedKernel&) = delete;

  /// Proposes, compiles and measures up to `count` candidates. The first ever is the default, and the next are what
  /// helped the most similar kernels.
  void search(size_t count, const CostModel& model, std::span<const Improvement> improvements, double deadline);
  /// Each is compiled, checked against the default, timed and logged. No more start after the deadline.
  void measure(std::span<const Proposal> proposals, double deadline);
  /// Has the search try the leaders of a similar kernel first.
  void imitate(const TunedKernel& other, size_t count);
  /// The least of many noisy times flatters its owner, so the leaders are timed again, in turns with the default.
  void time_finalists();

  [[nodiscard]] const Layer& layer() const { return layer_; }
  [[nodiscard]] const Task& task() const { return task_; }
  [[nodiscard]] const std::vector<Trial>& trials() const { return search_.trials(); }
  /// Only those of this run, in order.
  [[nodiscard]] const std::vector<TuningReport::Trial>& history() const { return history_; }
  [[nodiscard]] size_t outdated_records() const { return outdated_records_; }
  /// The baseline and the best are empty until the default has been timed.
  [[nodiscard]] const std::optional<Best>& baseline() const { return baseline_; }
  [[nodiscard]] std::optional<Best> best() const;
  /// Whether no more can be learnt: the space is exhausted, or the default itself fails.
  [[nodiscard]] bool is_finished() const { return is_finished_; }
  /// Including its share of proposing and compiling. Nothing before the first.
  [[nodiscard]] std::optional<double> seconds_for_trial() const;

 private:
  void resume();
  [[nodiscard]] Experiment trial_of(const CandidateModule& candidate, const Choice& choice) const;
  /// The candidate's time as it would have been when the default was first timed.
  Measurement without_drift(const std::vector<Measurement>& measurements);
  void observe(const Trial& trial);
  void record(const Proposal& proposal, const Measurement& measurement);
  [[nodiscard]] Record blank_record(Record::Kind kind, const Point& point) const;
  /// Also compiles the default, the first time, as the reference.
  std::vector<OrRefusal<CandidateModule>> compile(std::vector<Choice> choices);

  Layer layer_;
  Task task_;
  uint64_t network_bytes_;
  Context& context_;
  Search search_;
  std::optional<CandidateModule> reference_;
  std::optional<Best> baseline_;
  double yardstick_ms_ = 0;     ///< The default's latest time.
  std::optional<Best> winner_;  ///< Of the finalists.
  std::vector<TuningReport::Trial> history_;
  size_t outdated_records_ = 0;
  double seconds_ = 0;
  bool is_finished_ = false;
};

}  // namespace kiln::autotune
