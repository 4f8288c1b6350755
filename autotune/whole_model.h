// Times the whole model, which has the last word on what a kernel's own trials suggested.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "autotune/kernel_tuner.h"
#include "driver/run/match_inputs.h"
#include "graph/decisions.h"
#include "graph/passes/change_layouts.h"

namespace kiln::autotune {

/// Layouts to try, with the kernels that they give.
struct Contender {
  std::vector<LayoutChoice> layouts;
  KernelUses uses;
};

struct Verdict {
  Decisions decisions;
  double default_ms = 0;
  double ms = 0;
  double noise = 0;  ///< Of the two times' ratio; see `Comparison`. If the defaults won, the largest of any loser.
};

class WholeModel {
 public:
  /// Compiles the untuned model and times it. Throws `InputError` if the device cannot run it.
  WholeModel(const GroupedModel& grouped, std::string name, std::vector<GivenTensor> inputs, Context& context);

  [[nodiscard]] double default_ms() const { return first_.median_ms; }
  /// The weights and the arena.
  [[nodiscard]] uint64_t bytes() const { return baseline_.bytes; }
  /// About how long `judge` needs.
  [[nodiscard]] double seconds_to_judge(size_t contenders) const;

  /// Times each contender's kernels in their places, and drops the schedules that are slower there. What is left takes
  /// turns with the untuned model and the log's earlier verdict until the deadline. The winner is logged last.
  /// The first contender must have the default layouts. An interruption leaves no verdict.
  std::optional<Verdict> judge(const std::vector<Contender>& contenders, bool may_change_layouts, double deadline);

 private:
  struct Build {
    Decisions decisions;
    Image image;
    std::vector<std::vector<Origin>> step_origins;
    uint64_t bytes = 0;
  };

  [[nodiscard]] Build build(Decisions decisions) const;
  /// The untuned model's measurement comes first.
  std::vector<Measurement> race(const std::vector<Build>& builds, double seconds, bool profile);
  [[nodiscard]] Experiment experiment(std::vector<CandidateModule> candidates, Image reference) const;
  /// Null if there is none.
  [[nodiscard]] Image build_comparable_part(const Decisions& decisions) const;
  /// Checks the builds of a model whose outputs cannot be compared.
  void drop_wrong_in_part(std::vector<Build>& builds);
  void note_dropped(const Measurement& failure) const;
  std::vector<Build> keep_what_helps(const std::vector<Contender>& contenders, double deadline);
  [[nodiscard]] std::optional<Decisions> earlier_decisions() const;
  void log(const Verdict& verdict);

  const GroupedModel& grouped_;
  std::string name_;
  std::string key_;
  std::vector<HostTensor> inputs_;
  Context& context_;
  Build baseline_;
  Measurement first_;
  double compile_seconds_ = 0;
  double load_seconds_ = 0;  ///< To send a module and load it.
};

}  // namespace kiln::autotune
