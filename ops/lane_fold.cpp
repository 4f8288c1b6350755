#include "ops/lane_fold.h"

#include "ops/implementations/tiling.h"
#include "ops/indexing.h"
#include "ops/operators/views.h"

namespace kiln {

LaneFold::LaneFold(const Tensor& partial) {
  const size_t last = partial.rank() - 1;
  Tensor left = partial;
  for (int64_t half = partial.capacity(last) / 2; half > 0; half /= 2) {
    const auto pair = [&](const Index& i) {
      return combine(partial.reduction().combiner, left[i], left[with(i, last, i[last] + half)]);
    };
    left = halves_.emplace_back(compute(with(left.shape(), last, half), pair, "half"));
  }
  total_ = compute(slice_of(left.shape(), 0, last), [&](const Index& i) { return left[join(i, {0})]; }, "total");
}

void LaneFold::schedule(Schedule& schedule, const Tensor& consumer, const Expr& site, int64_t lanes) const {
  for (const Tensor& half : halves_) {
    StageSchedule& stage = schedule[half];
    stage.compute_at(consumer, site);
    const Index& axes = half.stage().axes;
    for (const Expr& loop : axes) stage.unroll(loop);
    split_into_vectors(stage, axes.back(), lanes);
  }
}

}  // namespace kiln
