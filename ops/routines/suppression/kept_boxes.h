// The greedy step of non-maximum suppression, for one class.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "ir/work_group.h"
#include "ops/routines/suppression/boxes.h"
#include "ops/routines/workspace.h"

namespace kiln {

/// The boxes that were kept. Each field of a group of them is a vector.
class KeptBoxes {
 public:
  static constexpr int64_t group_size = 16;
  static int64_t elements_for(int64_t boxes) { return round_up(boxes, group_size) * Box::fields; }

  explicit KeptBoxes(Workspace memory) : memory_(std::move(memory)) {}
  /// Memory for `most` boxes in each of some classes, and one class's share of it.
  static Tensor temporary(const Expr& classes, int64_t most) {
    return placeholder("kept", float32, {classes * elements_for(most)});
  }
  static KeptBoxes part_of(const Tensor& temporary, const Expr& number, int64_t most) {
    return KeptBoxes({temporary, number * elements_for(most)});
  }

  Box operator[](const Expr& slot) const;
  void store(WorkGroup& group, const Expr& slot, const Box& box) const;

  /// Has one thread set `is_suppressed` if `box` overlaps too much with any of every `step`th box from `begin` up to
  /// `end`.
  void test(WorkGroup& group, const Box& box, const Expr& threshold, const Expr& begin, const Expr& end, int64_t step,
            const Variable& is_suppressed) const;

 private:
  Workspace memory_;
};

struct Greedy {
  std::function<Box(const Expr& position)> box;
  Expr threshold;
  Expr limit;  ///< No more boxes are kept than this.
  KeptBoxes kept;
  Variable count;   ///< Of the kept boxes.
  Expr tested = 0;  ///< So many of them are known to suppress no candidate.
  std::function<void(const Expr& slot, const Expr& position)> record;
};

/// Goes through `count` candidates, whose positions are given best first, and keeps each that no kept box suppresses.
/// Call it from uniform code. A CPU has `BinnedBoxes` instead.
void keep_greedily(WorkGroup& group, const Greedy& greedy, const Expr& count,
                   const std::function<Expr(const Expr&)>& position);

/// `box`, evaluated now.
Box fetch(WorkGroup& group, const Box& box);

}  // namespace kiln
