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

/// From here on, merging two halves at once repays the search for their boundary.
constexpr int64_t least_share_to_halve = 1024;
/// A list that is always shorter has too few such merges to repay the code.
constexpr int64_t least_capacity_to_halve = 4096;
/// Both sides of so many of the shortest runs take 256 KiB.
constexpr int64_t runs_in_block = 2048;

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

/// What is left of a share of a merge, which is taken from both ends.
class Remainder {
 public:
  Remainder(Team& team, const Ordering& ordering, const Merge& merge, const Expr& first, const Expr& last)
      : team_(team),
        ordering_(ordering),
        merge_(merge),
        left_(find_split(team, ordering, merge, first)),
        left_end_(find_split(team, ordering, merge, last)),
        front_(team.variable("front", first, {0, merge.end.range().max})),
        back_(team.variable("back", last, {0, merge.end.range().max})) {}

  /// This many steps need no bounds check.
  [[nodiscard]] Expr safe_steps() const { return min(left_end_ - left_, back_ - front_ - (left_end_ - left_)); }

  /// Writes a key at each end. The right run's places follow from the left's, which saves registers.
  void step(const Expr& number) const {
    const Expr first = front_ + number;
    const Expr last = back_ - 1 - number;
    const Expr a = team_.let("a", merge_.read(left_));
    const Expr b = team_.let("b", merge_.read(merge_.middle + first - left_));
    const Expr y = team_.let("y", merge_.read(left_end_ - 1));
    const Expr z = team_.let("z", merge_.read(merge_.middle + last - left_end_));
    merge_.write(first, ordering_.earlier(a, b));
    merge_.write(last, ordering_.later(y, z));
    team_.assign(left_, left_ + cast(int64, ordering_.precedes(a, b)));
    team_.assign(left_end_, left_end_ - cast(int64, !ordering_.precedes(y, z)));
  }

  void end_round(const Expr& steps) const {
    team_.assign(front_, front_ + steps);
    team_.assign(back_, back_ - steps);
  }

  /// Once one of the runs is used up.
  void copy_rest() const {
    const Expr rest = team_.let("rest", select(left_ < left_end_, left_ - front_, merge_.middle - left_));
    team_.repeat("output", front_, back_,
                 [&](const Expr& output) { merge_.write(output, merge_.read(rest + output)); });
  }

 private:
  Team& team_;
  const Ordering& ordering_;
  const Merge& merge_;
  Variable left_;  ///< What the left run has to give is from here up to `left_end_`.
  Variable left_end_;
  Variable front_;  ///< What is to be written is from here up to `back_`.
  Variable back_;
};

/// Until one of them has used up a run. Each end is a chain of dependent loads, and the chains overlap.
void step_together(Team& team, const std::vector<const Remainder*>& parts) {
  Expr safe = parts.front()->safe_steps();
  for (const Remainder* part : parts) safe = min(safe, part->safe_steps());
  team.repeat_while(0 < safe, [&] {
    const Expr steps = team.let("steps", safe);
    team.repeat("step", 0, steps, [&](const Expr& number) {
      for (const Remainder* part : parts) part->step(number);
    });
    for (const Remainder* part : parts) part->end_round(steps);
  });
}

/// For a long share, on a CPU.
void merge_from_both_ends(Team& team, const Ordering& ordering, const Merge& merge, const Expr& first,
                          const Expr& last) {
  const auto finish = [&](const Remainder& part) {
    step_together(team, {&part});
    part.copy_rest();
  };
  const auto merge_whole = [&] { finish({team, ordering, merge, first, last}); };
  if ((last - first).range().max < least_capacity_to_halve) return merge_whole();
  team.when(last - first < least_share_to_halve, merge_whole, [&] {
    const Expr half = team.let("half", (first + last) / 2);
    const Remainder lower(team, ordering, merge, first, half);
    const Remainder upper(team, ordering, merge, half, last);
    step_together(team, {&lower, &upper});
    finish(lower);
    finish(upper);
  });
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
  if (team_.lanes() > 1 || count.range().max <= runs_in_block * keys_per_lane)
    return merge_runs(width, count, 0, count);

  // A block is finished while it is in the cache. All take the same number of passes, and so end on the same side.
  team_.repeat_while(width < count, [&] {
    const Expr first_width = team_.let("first_width", width);
    const Expr first_side = team_.let("first_side", side_);
    const Expr block = team_.let("block", min(runs_in_block * width, count));
    team_.repeat("block", 0, ceil_divide(count, max(block, 1)), [&](const Expr& number) {
      team_.assign(width, first_width);
      team_.assign(side_, first_side);
      const Expr start = team_.variable("start", number * block, {0, capacity_});
      merge_runs(width, block, start, team_.let("stop", min(start + block, count)));
    });
  });
}

void KeyList::merge_runs(const Variable& width, const Expr& until, const Expr& start, const Expr& stop) const {
  team_.repeat_while(width < until, [&] {
    // A lone lane takes whole merges, and so has nothing to search for.
    const Expr share = team_.lanes() == 1 ? 2 * width : Expr(keys_per_lane);
    team_.for_each("part", ceil_divide(stop - start, share), [&](const Expr& part) {
      const Expr first = team_.variable("first", start + part * share, {0, capacity_});
      const Expr begin = team_.variable("begin", first && -2 * width, {0, capacity_});
      const Merge merge{.read = [&](const Expr& index) { return sides_[index]; },
                        .begin = side_ + begin,
                        .middle = team_.let("middle", side_ + min(begin + width, stop)),
                        .end = team_.let("end", side_ + min(begin + 2 * width, stop)),
                        .write = [&](const Expr& index,
                                     const Expr& key) { sides_.store(team_, index + capacity_ - 2 * side_, key); }};
      merge_part(team_, ordering_, merge, side_ + first, side_ + min(first + share, stop));
    });
    team_.assign(side_, capacity_ - side_);
    team_.assign(width, 2 * width);
  });
}

void KeyList::sort_in_registers(const Expr& first, const Expr& count) const {
  std::vector<Expr> keys;
  keys.reserve(keys_per_lane);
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
