#include "ops/routines/sorting/merge_sort.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace kiln {
namespace {

/// Batcher's odd-even network.
constexpr auto comparators = std::to_array<std::pair<size_t, size_t>>({{0, 1},
                                                                       {2, 3},
                                                                       {4, 5},
                                                                       {6, 7},
                                                                       {0, 2},
                                                                       {1, 3},
                                                                       {4, 6},
                                                                       {5, 7},
                                                                       {1, 2},
                                                                       {5, 6},
                                                                       {0, 4},
                                                                       {1, 5},
                                                                       {2, 6},
                                                                       {3, 7},
                                                                       {2, 4},
                                                                       {3, 5},
                                                                       {1, 2},
                                                                       {3, 4},
                                                                       {5, 6}});
static_assert(keys_per_lane == 8);

/// Where the left run has got to when the merge reaches `output`. The right one is then at `middle + output - left`.
Variable find_split(Team& team, const Ordering& ordering, const Merge& merge, const Expr& output) {
  const Range indices{0, merge.end.range().max};
  Variable low = team.variable("left", max(merge.begin, output - (merge.end - merge.middle)), indices);
  const Variable high = team.variable("high", min(merge.middle, output), indices);
  team.repeat_while(low < high, [&] {
    const Expr probe = team.let("probe", (low + high) / 2);
    const Expr is_taken =
        team.let("is_taken", ordering.precedes(merge.read(probe), merge.read(merge.middle + output - probe - 1)));
    team.assign(low, select(is_taken, probe + 1, low));
    team.assign(high, select(is_taken, high, probe));
  });
  return low;
}

/// For a long share. Two chains of dependent loads overlap, and no step needs a bounds check, because a round has no
/// more steps than the shorter run has keys.
void merge_from_both_ends(Team& team, const Ordering& ordering, const Merge& merge, const Expr& first,
                          const Expr& last) {
  const Range indices{0, merge.end.range().max};
  const Variable left = find_split(team, ordering, merge, first);
  const Variable left_end = find_split(team, ordering, merge, last);
  const Variable right = team.variable("right", merge.middle + first - left, indices);
  const Variable right_end = team.variable("right_end", merge.middle + last - left_end, indices);
  const Expr front = left + (right - merge.middle);
  const Expr back = left_end + (right_end - merge.middle);
  const Expr shorter = min(left_end - left, right_end - right);
  team.repeat_while(0 < shorter, [&] {
    const Expr top = team.let("top", front);
    const Expr bottom = team.let("bottom", back);
    team.repeat("step", 0, shorter, [&](const Expr& step) {
      const Expr a = team.let("a", merge.read(left));
      const Expr b = team.let("b", merge.read(right));
      const Expr y = team.let("y", merge.read(left_end - 1));
      const Expr z = team.let("z", merge.read(right_end - 1));
      merge.write(top + step, ordering.earlier(a, b));
      merge.write(bottom - 1 - step, ordering.later(y, z));
      team.assign(left, left + cast(int64, ordering.precedes(a, b)));
      team.assign(right, right + cast(int64, !ordering.precedes(a, b)));
      team.assign(left_end, left_end - cast(int64, !ordering.precedes(y, z)));
      team.assign(right_end, right_end - cast(int64, ordering.precedes(y, z)));
    });
  });
  const Expr rest = team.let("rest", select(left < left_end, left, right) - front);
  team.repeat("output", front, back, [&](const Expr& output) { merge.write(output, merge.read(rest + output)); });
}

/// For a few keys, which are not worth a second search.
void merge_forwards(Team& team, const Ordering& ordering, const Merge& merge, const Expr& first, const Expr& last) {
  const Variable left = find_split(team, ordering, merge, first);
  team.repeat("output", first, last, [&](const Expr& output) {
    const Expr right = merge.middle + output - left;
    const Expr a = team.let("a", merge.read(left));
    const Expr b = team.let("b", merge.read(min(right, merge.end - 1)));
    const Expr takes_a = team.let("takes_a", merge.end <= right || (left < merge.middle && ordering.precedes(a, b)));
    merge.write(output, select(takes_a, a, b));
    team.assign(left, left + cast(int64, takes_a));
  });
}

/// Has one lane write the merged keys from `first` up to `last`. It finds its own way in, so lanes can share a merge.
void merge_part(Team& team, const Ordering& ordering, const Merge& merge, const Expr& first, const Expr& last) {
  (team.lanes() == 1 ? merge_from_both_ends : merge_forwards)(team, ordering, merge, first, last);
}

}  // namespace

void merge_together(Team& team, const Ordering& ordering, const Merge& merge, const Expr& first, const Expr& last) {
  if (team.lanes() == 1) return merge_part(team, ordering, merge, first, last);
  team.for_each("part", ceil_divide(last - first, keys_per_lane), [&](const Expr& part) {
    const Expr start = first + part * keys_per_lane;
    merge_part(team, ordering, merge, start, min(start + keys_per_lane, last));
  });
}

KeyList::KeyList(Team& team, const Target& target, Ordering ordering, int64_t capacity)
    : team_(team),
      ordering_(std::move(ordering)),
      capacity_(round_up(std::max<int64_t>(capacity, 1), keys_per_lane)),
      sides_(make_workspace(team, target, "keys", int64, 2 * capacity_)),
      side_(team.variable("side", 0, {0, capacity_})) {}

void KeyList::sort(const Expr& count) const {
  team_.for_each("run", ceil_divide(count, keys_per_lane),
                 [&](const Expr& run) { sort_in_registers(run * keys_per_lane, count); });
  if (count.range().max <= keys_per_lane) return;

  const Variable width = team_.variable("width", keys_per_lane, {keys_per_lane, 2 * capacity_});
  team_.repeat_while(width < count, [&] {
    // A lone lane takes whole merges, and so has nothing to search for.
    const Expr share = team_.lanes() == 1 ? 2 * width : Expr(keys_per_lane);
    team_.for_each("part", ceil_divide(count, share), [&](const Expr& part) {
      const Expr first = team_.variable("first", part * share, {0, capacity_});
      const Expr begin = team_.variable("begin", first && -2 * width, {0, capacity_});
      const Merge merge{.read = [&](const Expr& index) { return sides_[index]; },
                        .begin = side_ + begin,
                        .middle = team_.let("middle", side_ + min(begin + width, count)),
                        .end = team_.let("end", side_ + min(begin + 2 * width, count)),
                        .write = [&](const Expr& index,
                                     const Expr& key) { sides_.store(team_, index + capacity_ - 2 * side_, key); }};
      merge_part(team_, ordering_, merge, side_ + first, side_ + min(first + share, count));
    });
    team_.assign(side_, capacity_ - side_);
    team_.assign(width, 2 * width);
  });
}

void KeyList::sort_in_registers(const Expr& first, const Expr& count) const {
  std::vector<Expr> keys;
  for (int64_t i = 0; i < keys_per_lane; ++i) {
    keys.push_back(
        team_.let("key", select(first + i < count, (*this)[min(first + i, count - 1)], Ordering::padding())));
  }
  for (const auto& [low, high] : comparators) {
    const Expr earlier = team_.let("key", ordering_.earlier(keys[low], keys[high]));
    keys[high] = team_.let("key", ordering_.later(keys[low], keys[high]));
    keys[low] = earlier;
  }
  for (int64_t i = 0; i < keys_per_lane; ++i) store(first + i, keys[i]);
}

}  // namespace kiln
