// A layer whose candidates are timed alone, in small modules of their own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "autotune/tuned_task.h"
#include "graph/layer.h"

namespace kiln::autotune {

class TunedKernel : public TunedTask {
 public:
  /// `network_bytes` decides how cold the weights are.
  TunedKernel(Layer layer, Task task, uint64_t network_bytes, Context& context);

  /// Proposes, compiles and measures up to `count` candidates. No more start after the deadline.
  void search(size_t count, const CostModel& model, std::span<const Improvement> improvements, double deadline);
  /// Each is compiled, checked against the default, timed and logged.
  void measure(std::span<const Proposal> proposals, double deadline);
  /// The least of many noisy times flatters its owner, so the leaders are timed again, in turns with the default.
  void time_finalists();

  [[nodiscard]] const Layer& layer() const { return layer_; }
  /// Including its share of proposing and compiling. Nothing before the first.
  [[nodiscard]] std::optional<double> seconds_for_trial() const;

 private:
  struct PendingTrial {
    const Proposal* proposal = nullptr;
    Experiment experiment;
  };

  /// Logs trials, and removes them from `pending`. It stops after one that would lead on a CPU, whose confirmation
  /// needs the runners. Returns false if it stopped at a failure that may be another candidate's in the same program.
  bool run_trials(std::vector<PendingTrial>& pending, bool is_program_shared, double deadline);
  [[nodiscard]] bool goes_on(double deadline) const;
  [[nodiscard]] bool shares_programs() const;
  [[nodiscard]] Experiment trial_of(const CandidateModule& candidate, const Choice& choice) const;
  void time_yardstick();
  /// The candidate's time as it would have been when the default was first timed.
  Measurement without_drift(const std::vector<Measurement>& measurements);
  /// Also compiles the default, the first time, as the reference.
  std::vector<OrRefusal<CandidateModule>> compile(std::vector<Choice> choices);

  Layer layer_;
  uint64_t network_bytes_;
  std::optional<CandidateModule> reference_;
  double yardstick_ms_ = 0;  ///< The default's latest time.
  double seconds_ = 0;
};

}  // namespace kiln::autotune
