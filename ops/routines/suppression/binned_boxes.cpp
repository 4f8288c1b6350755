#include "ops/routines/suppression/binned_boxes.h"

#include <algorithm>

namespace kiln {
namespace {

constexpr int64_t slots_in_group = KeptBoxes::group_size;
constexpr int64_t sampled_boxes = 128;

}  // namespace

BinnedBoxes::BinnedBoxes(WorkGroup& group, const Greedy& greedy, int64_t bins)
    : group_(group),
      greedy_(greedy),
      bins_(bins),
      most_groups_(ceil_divide(slots_for(std::max<int64_t>(greedy.limit.range().max, 1), bins), slots_in_group)),
      origin_(group.variable("origin", constant(float32, 0.0))),
      scale_(group.variable("scale", constant(float32, 0.0))),
      reach_(group.variable("reach", 0, {0, bins - 1})),
      groups_(group.variable("groups", 0, {0, most_groups_})),
      latest_(group.buffer("latest", int64, bins, {-1, most_groups_ * slots_in_group - 1})),
      previous_(group.buffer("previous", int64, most_groups_, {-1, most_groups_ - 1})) {
  group.repeat("bin", 0, bins, [&](const Expr& bin) { group.store(latest_, {bin}, -1); });
}

Expr BinnedBoxes::bin_of(const Expr& x) const {
  if (bins_ == 1) return 0;
  const Expr place = (x - origin_) * scale_;
  // The comparison sends NaN to the first bin.
  return group_.let("bin", clamp(cast(int64, select(0 < place, min(place, bins_ - 1), 0)), 0, bins_ - 1));
}

void BinnedBoxes::choose_bins(const Expr& count, const std::function<Expr(const Expr&)>& position) const {
  const Variable end = group_.variable("end", lowest(float32));
  const Variable width = group_.variable("width", constant(float32, 0.0));
  const auto raise = [&](const Variable& most, const Expr& value) {
    group_.assign(most, select(most < value, value, most));
  };
  group_.assign(origin_, highest(float32));
  group_.repeat("i", 0, min(count, sampled_boxes), [&](const Expr& i) {
    const Box box = fetch(group_, greedy_.box(position(i)));
    group_.assign(origin_, select(box.left < origin_, box.left, origin_));
    raise(end, box.right);
    raise(width, box.right - box.left);
  });
  raise(width, (end - origin_) / bins_);
  group_.assign(scale_, 1 / Expr(width));
}

Expr BinnedBoxes::is_suppressed(const Box& box) const {
  const Variable hits = group_.variable("hits", 0);
  group_.repeat("bin", max(bin_of(box.left) - reach_, 0), bin_of(box.right) + 1, [&](const Expr& bin) {
    const Variable tested = group_.variable("tested", latest_[{bin}] / slots_in_group, {-1, most_groups_ - 1});
    group_.repeat_while(0 <= tested && equal(hits, 0), [&] {
      const Expr number = group_.let("number", max(tested, 0));
      group_.assign(hits, group_.test_bits(slots_in_group, [&](const Expr& i) {
        return overlap_exceeds(greedy_.kept[number * slots_in_group + i], box, greedy_.threshold);
      }));
      // With one bin the groups are in order, and no test waits for a load.
      group_.assign(tested, bins_ == 1 ? number - 1 : previous_[{number}]);
    });
  });
  return !equal(hits, 0);
}

void BinnedBoxes::file(const Box& box) const {
  const Expr bin = bin_of(box.left);
  group_.assign(reach_, max(reach_, bin_of(box.right) - bin));
  const Expr last = group_.let("last", latest_[{bin}]);
  const auto start_group = [&] {
    const Expr number = group_.let("number", min(groups_, most_groups_ - 1));
    // A new group starts out as copies of its first box, so that no test needs a mask.
    const auto fill = [&](const Expr& i) { greedy_.kept.store(group_, number * slots_in_group + i, box); };
    group_.repeat("i", 0, slots_in_group, fill, LoopKind::vectorized);
    group_.store(previous_, {number}, last / slots_in_group);
    group_.store(latest_, {bin}, number * slots_in_group);
    group_.assign(groups_, number + 1);
  };
  group_.when(equal((last + 1) % slots_in_group, 0), start_group, [&] {
    const Expr slot = min(last + 1, most_groups_ * slots_in_group - 1);
    greedy_.kept.store(group_, slot, box);
    group_.store(latest_, {bin}, slot);
  });
}

void BinnedBoxes::keep(const Expr& count, const std::function<Expr(const Expr&)>& position) const {
  if (bins_ > 1) group_.when(equal(greedy_.count, 0), [&] { choose_bins(count, position); });
  const Variable next = group_.variable("next", 0, {0, count.range().max});
  group_.repeat_while(next < count && greedy_.count < greedy_.limit, [&] {
    const Box box = fetch(group_, greedy_.box(position(next)));
    group_.when(!is_suppressed(box), [&] {
      file(box);
      greedy_.record(greedy_.count, position(next));
      group_.assign(greedy_.count, greedy_.count + 1);
    });
    group_.assign(next, next + 1);
  });
}

}  // namespace kiln
