// The greedy step of non-maximum suppression on a CPU.
#pragma once

#include <cstdint>
#include <functional>

#include "ops/routines/suppression/kept_boxes.h"

namespace kiln {

/// Files each kept box by its left edge, so that a candidate is tested only against the bins that could reach it.
/// Exporters suppress all classes at once by moving each to a region of its own, and the bins take them apart again.
class BinnedBoxes {
 public:
  /// The room that `greedy.kept` must have.
  static int64_t slots_for(int64_t boxes, int64_t bins) { return boxes + (bins - 1) * KeptBoxes::group_size; }

  /// For a work-group of one thread.
  BinnedBoxes(WorkGroup& group, const Greedy& greedy, int64_t bins);

  /// As `keep_greedily`.
  void keep(const Expr& count, const std::function<Expr(const Expr&)>& position) const;

 private:
  /// It never falls as `x` rises, which is all that the answer depends on.
  [[nodiscard]] Expr bin_of(const Expr& x) const;
  /// Spreads the bins over the first candidates, each as wide as the widest of those.
  void choose_bins(const Expr& count, const std::function<Expr(const Expr&)>& position) const;
  [[nodiscard]] Expr is_suppressed(const Box& box) const;
  void file(const Box& box) const;

  WorkGroup& group_;
  const Greedy& greedy_;
  int64_t bins_;
  int64_t most_groups_;
  Variable origin_;
  Variable scale_;
  Variable reach_;   ///< The most bins that lie between a kept box's edges.
  Variable groups_;  ///< In use. A group's boxes are all of one bin.
  Tensor latest_;    ///< For each bin, the slot of its last box, or -1.
  Tensor previous_;  ///< For each group, its bin's group before it, or -1.
};

}  // namespace kiln
