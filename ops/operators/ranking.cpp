// Operators that choose the best of many.

#include "ir/printer.h"

#include <fmt/format.h>
#include "ops/extents.h"
#include "ops/operators/checks.h"
#include "ops/operators/families.h"
#include "ops/operators/unique.h"
#include "ops/operators/views.h"
#include "ops/routines/sorting/top_k.h"
#include "ops/routines/suppression/suppression.h"

namespace kiln {
namespace {

std::vector<Tensor> top_k(Call& call) {
  const Tensor x = call.input(0, Types::numbers);
  const size_t axis = checked_axis(call.attribute("axis", -1), x.rank());
  const Expr k = call.opset() < 10 ? Expr(call.attribute<int64_t>("k")) : call.scalar_input(1, int64);
  const bool wants_largest = call.opset() < 11 || call.flag("largest", true);
  if (call.opset() >= 11) call.flag("sorted", true);  // Where any order will do, so will the sorted one.

  const Expr& length = x.extent(axis);
  call.require(0 <= k && k <= length, fmt::format("k is negative, or larger than axis {} of {}", axis, describe(x)),
               "limit k to the length of the axis, with Min");
  const Tensor positions = first_positions(x, axis, as_extent(lesser(k, length)),
                                           wants_largest ? Direction::descending : Direction::ascending);
  call.promise_below(positions, [&](const Index&) { return length; });
  return {compute(positions.shape(), [&](const Index& i) { return x[with(i, axis, positions[i])]; }), positions};
}

Tensor non_max_suppression(Call& call) {
  const Tensor boxes = call.input(0, float32);
  const Tensor scores = call.input(1, float32);
  expect(boxes.rank() == 3 && boxes.extent(2).is(4), "the boxes are {}, but must be [batch, box, 4]", describe(boxes));
  expect(scores.rank() == 3, "the scores are {}, but must be [batch, class, box]", describe(scores));
  const Shape boxes_seen = {boxes.extent(0), boxes.extent(1)};
  const Shape scores_seen = {scores.extent(0), scores.extent(2)};
  expect(call, same_shape(boxes_seen, scores_seen), "the boxes are {}, which does not fit scores of {}",
         describe(boxes), describe(scores));
  const Shape common = common_shape(boxes_seen, scores_seen);
  const Shape shape = {common[0], scores.extent(1), common[1]};

  const Expr overlap = call.has_input(3) ? call.scalar_input(3, float32) : constant(float32, 0);
  call.require(0 <= overlap && overlap <= 1, "iou_threshold is not between 0 and 1", "give it as a fraction");
  Tensor selected = suppress_non_maxima(
      {.boxes = fitted(boxes, {shape[0], shape[2], 4}),
       .scores = fitted(scores, shape),
       .encoding = call.flag("center_point_box") ? BoxEncoding::center_and_size : BoxEncoding::corners,
       .limit = call.has_input(2) ? call.scalar_input(2, int64) : Expr(0),
       .overlap_threshold = overlap,
       .score_threshold = call.has_input(4) ? call.scalar_input(4, float32) : Expr()});
  call.promise_below(selected, [&](const Index& i) { return choose(shape, i[1]); });
  return selected;
}

}  // namespace

std::vector<Operator> ranking_operators() {
  return {
      {"NonMaxSuppression", 10, non_max_suppression, "The limit and the thresholds may be computed at run time."},
      {"TopK", 1, top_k, "k may be computed at run time. The result is always sorted, with NaN as the largest value."},
      {"Unique", 11, unique, "All NaNs count as one value, the largest."},
  };
}

}  // namespace kiln
