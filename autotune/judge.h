// The verdict. The whole model has the last word on what a kernel's own trials suggested.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "autotune/kernel_tuner.h"
#include "autotune/model_timer.h"

namespace kiln::autotune {

/// Layouts to try on top of the timer's base, with the kernels that they give.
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

class Judge {
 public:
  Judge(const ModelTimer& timer, std::string name, Context& context)
      : timer_(timer), name_(std::move(name)), context_(context) {}

  /// About how long `decide` needs.
  [[nodiscard]] double seconds_needed(size_t contenders) const;

  /// Times each contender's kernels in their places, and drops the schedules that are slower there. What is left takes
  /// turns with the untuned model and the log's earlier verdict until the deadline. The winner is logged last.
  /// The first contender must have the default layouts. An interruption leaves no verdict.
  std::optional<Verdict> decide(const std::vector<Contender>& contenders, bool may_change_graph, double deadline);

 private:
  [[nodiscard]] Decisions decisions_from(const Contender& contender) const;
  /// With a default for each kernel that was searched, or that the search's grouping had no use for.
  [[nodiscard]] Decisions untuned_decisions(const KernelUses& searched) const;
  /// Null if there is none.
  [[nodiscard]] Image build_comparable_part(const Decisions& decisions) const;
  /// Checks the builds of a model whose outputs cannot be compared.
  void drop_wrong_in_part(std::vector<Build>& builds);
  void note_dropped(const Measurement& failure) const;
  std::vector<Build> keep_what_helps(const std::vector<Contender>& contenders, double deadline);
  [[nodiscard]] std::optional<Decisions> earlier_decisions() const;
  void log(const Verdict& verdict);

  const ModelTimer& timer_;
  std::string name_;
  Context& context_;
};

}  // namespace kiln::autotune
