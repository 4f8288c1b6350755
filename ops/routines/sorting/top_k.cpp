#include "ops/routines/sorting/top_k.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ops/operators/reducer.h"
#include "ops/operators/views.h"
#include "ops/routines/sorting/argsort.h"
#include "ops/routines/sorting/selection.h"
#include "ops/routines/threads.h"

namespace kiln {
namespace {

/// Up to this length, one work-group gets through a row faster than several kernels would.
constexpr int64_t short_row = 16384;
/// A work-group's part of a longer row is at least this long.
constexpr int64_t shortest_part = 4096;
constexpr int64_t most_tuned_parts = 64;

class TopK {
 public:
  TopK(const Target& target, Tensor x, size_t axis, Direction direction, Tensor result)
      : target_(target),
        x_(std::move(x)),
        axis_(axis),
        direction_(direction),
        result_(std::move(result)),
        rows_(volume(with(x_.shape(), axis, 1))),
        length_(x_.extent(axis)),
        wanted_(result_.extent(axis)) {}

  [[nodiscard]] std::vector<Kernel> kernels(Knobs& knobs) const {
    const int64_t capacity = length_.range().max;
    const bool rows_fill_cpu = !target_.gpu && rows_.range().max >= target_.threads();
    const bool suits_one = capacity <= short_row || rows_fill_cpu;
    // A CPU can wait and see how many are wanted. A GPU's work-group would be slow if that turned out to be most of a
    // row.
    const bool wants_most = target_.gpu ? wanted_.range().max > shortest_part : 2 * wanted_.range().min > capacity;
    const int64_t work_groups = target_.gpu && !suits_one && !wants_most ? 8 * target_.gpu->compute_units : 1;
    const int64_t usual = std::max(shortest_part, ceil_divide(capacity, ceil_divide(work_groups, rows_.range().max)));
    // A part's list has room for all that may be wanted.
    const int64_t least = std::max({shortest_part / 4, capacity / most_tuned_parts, wanted_.range().max});
    const int64_t part = knobs.ask("part", doublings_below(2 * capacity, least), usual);
    if (knobs.ask_whether("sorts", !suits_one && wants_most)) return sort_rows(knobs);
    return part < capacity ? select_from_parts(part) : std::vector{select_from_rows()};
  }

 private:
  [[nodiscard]] Index index(const Expr& row, const Expr& position) const {
    return with(unflatten(row, with(x_.shape(), axis_, 1)), axis_, position);
  }

  [[nodiscard]] Ordering ordering(const Expr& row) const {
    return {[this, row](const Expr& position) { return x_[index(row, position)]; }, length_.range().max, direction_};
  }

  [[nodiscard]] Kernel select_from_rows() const {
    WorkGroup group(target_, "select", rows_,
                    work_group_size(target_, ceil_divide(length_.range().max, keys_per_thread)));
    const Expr row = group.number();
    const Ordering order = ordering(row);
    const Selection best = select_first(group, target_, order, {0, length_}, wanted_);
    group.for_each("i", best.count,
                   [&](const Expr& i) { group.store(result_, index(row, i), order.position(best.keys[i])); });
    return std::move(group).finish();
  }

  /// Each part of a row gives its best as a list, and lists are merged in pairs that keep no more than are wanted.
  [[nodiscard]] std::vector<Kernel> select_from_parts(int64_t part) const {
    Tensor lists = lists_for(part);
    const int64_t parts = lists.capacity(1) / wanted_.range().max;
    WorkGroup group(target_, "select_parts", rows_ * parts, work_group_size(target_));
    const Expr row = group.number() / parts;
    const Expr number = group.number() % parts;
    const Expr begin = number * part;
    const Selection best = select_first(group, target_, ordering(row), {begin, min(begin + part, length_)}, wanted_);
    group.for_each("i", best.count,
                   [&](const Expr& i) { group.store(lists, {row, number * wanted_ + i}, best.keys[i]); });

    std::vector<Kernel> all = {std::move(group).finish()};
    for (; part < length_.range().max; part *= 2) {
      const Tensor merged = 2 * part < length_.range().max ? lists_for(2 * part) : result_;
      all.push_back(merge_lists(std::exchange(lists, merged), part, merged));
    }
    return all;
  }

  [[nodiscard]] Tensor lists_for(int64_t part) const {
    return placeholder("lists", int64, {rows_, ceil_divide(length_.range().max, part) * wanted_.range().max});
  }

  [[nodiscard]] Kernel merge_lists(const Tensor& lists, int64_t part, const Tensor& merged) const {
    const int64_t pairs = ceil_divide(length_.range().max, 2 * part);
    WorkGroup group(target_, "merge_lists", rows_ * pairs,
                    work_group_size(target_, ceil_divide(wanted_.range().max, keys_per_thread)));
    const Expr row = group.number() / pairs;
    const Expr pair = group.number() % pairs;
    const Ordering order = ordering(row);
    const auto listed = [&](const Expr& number) { return clamp(length_ - number * part, 0, wanted_); };
    const auto write = [&](const Expr& i, const Expr& key) {
      if (merged == result_) return group.store(result_, index(row, i), order.position(key));
      group.store(merged, {row, pair * wanted_ + i}, key);
    };
    // The lists lie side by side, because the first is full unless the second is empty.
    const Merge merge{.read = [&](const Expr& i) { return lists[{row, 2 * pair * wanted_ + i}]; },
                      .begin = 0,
                      .middle = listed(2 * pair),
                      .end = listed(2 * pair) + listed(2 * pair + 1),
                      .write = write};
    merge_together(group, order, merge, 0, merge.middle);
    return std::move(group).finish();
  }

  [[nodiscard]] std::vector<Kernel> sort_rows(Knobs& knobs) const {
    const auto write = [&](WorkGroup& group, const Expr& row, const Expr& place, const Expr& position) {
      group.when(place < wanted_, [&] { group.store(result_, index(row, place), position); });
    };
    const auto values = [&](const Expr& i) {
      const Index place = unflatten(i, {rows_, length_});
      return x_[index(place[0], place[1])];
    };
    return sorting_kernels(target_,
                           {.values = values,
                            .length = rows_ * length_,
                            .offset = [&](const Expr& row) { return row * length_; },
                            .segments = rows_,
                            .longest = length_.range().max,
                            .direction = direction_,
                            .write = write},
                           knobs);
  }

  const Target& target_;
  Tensor x_;
  size_t axis_;
  Direction direction_;
  Tensor result_;
  Expr rows_;
  Expr length_;
  Expr wanted_;
};

/// Two plain reductions, which vectorise along whichever axis suits the layout.
Tensor first_position(const Tensor& x, size_t axis, Direction direction) {
  const Reducer reducer(x.shape(), {axis});
  const Tensor best = reducer.reduce(Combiner::min, [&](const Index& i) { return rank_of(x[i], direction); });
  const Type narrow = x.capacity(axis) < Range::of(int32).max ? int32 : int64;
  const Tensor first = reducer.reduce(Combiner::min, [&](const Index& i) {
    return select(equal(rank_of(x[i], direction), best[reducer.result_index(i)]), cast(narrow, i[axis]),
                  highest(narrow));
  });
  // The remainder changes nothing, but gives the result its range.
  return compute(first.shape(), [&](const Index& i) { return cast(int64, first[i]) % x.capacity(axis); });
}

}  // namespace

Tensor first_positions(const Tensor& x, size_t axis, const Expr& count, Direction direction) {
  const Tensor like =
      placeholder("positions", int64, with(x.shape(), axis, count), {0, std::max<int64_t>(x.capacity(axis), 1) - 1});
  if (like.element_capacity() == 0 || x.capacity(axis) <= 1) {
    return compute(like.shape(), [](const Index&) { return Expr(0); });
  }
  if (count.is(1)) return first_position(x, axis, direction);
  const auto build = [](const auto& settings, const Target& target, const std::vector<Tensor>& operands,
                        const Tensor& result, Knobs& knobs) {
    return TopK(target, operands[0], settings.first, settings.second, result).kernels(knobs);
  };
  return make_routine(like, {"top_k", {x}, {std::pair(axis, direction), build}});
}

}  // namespace kiln
