#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ir/routine.h"
#include "ir/work_group.h"
#include "ops/routines/sorting/ordering.h"

namespace kiln {

/// Sorts each segment of the vector `values` stably. Segment s runs from `offsets[s]` up to `offsets[s + 1]`; the
/// offsets rise from 0 to the vector's length. Each element of the result is a position within its own segment.
///
///   values [5, 1, 3, 2, 2], offsets [0, 3, 3, 5]    =>    [1, 2, 0, 0, 1]
Tensor argsort(const Tensor& values, const Tensor& offsets, Direction direction);

/// The same work, as a part of another routine.
struct SegmentedSort {
  Ordering::Values values;
  Expr length;
  std::function<Expr(const Expr& segment)> offset;
  Expr segments;
  int64_t longest = 0;  ///< No segment is longer. It decides how many merges there are.
  Direction direction = Direction::ascending;
  /// Says that a segment's element at `position` comes at `place` in its order. Both count from the segment's start.
  std::function<void(WorkGroup&, const Expr& segment, const Expr& place, const Expr& position)> write;
};

/// The vector is cut into equal blocks, whatever the segments are, and every kernel has a work-group for each. The
/// first sorts the blocks. Each of the others merges runs of twice as many blocks as the last, in the segments that
/// still have more than one run.
std::vector<Kernel> sorting_kernels(const Target& target, const SegmentedSort& sort, Knobs& knobs);

}  // namespace kiln
