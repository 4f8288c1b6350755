#include "ops/routines/sorting/argsort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "ops/routines/sorting/merge_sort.h"
#include "ops/routines/threads.h"

namespace kiln {
namespace {

/// On a CPU, a block and its spare copy stay in L2, and the searches that start a merge are a small part of it.
int64_t usual_block(const Target& target) {
  constexpr int64_t cpu_block = 8192;
  if (!target.gpu) return cpu_block;
  const auto fitting = std::bit_floor(static_cast<uint64_t>(KeyList::local_capacity(*target.gpu)));
  return std::min(work_group_size(target) * keys_per_thread, static_cast<int64_t>(fitting));
}

int64_t block_size(const Target& target, int64_t capacity, Knobs& knobs) {
  const int64_t usual = usual_block(target);
  return knobs.ask("sort_block", doublings_below(std::min(usual, capacity), std::max(usual / 8, keys_per_thread)),
                   usual);
}

class Sorter {
 public:
  Sorter(const Target& target, const SegmentedSort& sort, Knobs& knobs)
      : target_(target),
        sort_(sort),
        block_(block_size(target, sort.length.range().max, knobs)),
        capacity_(sort.length.range().max),
        ordering_(sort.values, capacity_, sort.direction),
        runs_{placeholder("runs", int64, {sort.length}), placeholder("spare_runs", int64, {sort.length})} {}

  [[nodiscard]] std::vector<Kernel> kernels() const {
    std::vector<Kernel> all = {sort_blocks()};
    const int64_t most_blocks = std::min(ceil_divide(sort_.longest - 1, block_) + 1, ceil_divide(capacity_, block_));
    for (int level = 0; (int64_t{1} << level) < most_blocks; ++level) all.push_back(merge_runs(level));
    return all;
  }

 private:
  /// A work-group's block, and the segments at its two ends.
  struct Extent {
    Expr begin;
    Expr end;
    Expr first_segment;
    Expr last_segment;
  };

  [[nodiscard]] WorkGroup work_group_for_each_block(std::string name) const {
    const int64_t threads = work_group_size(target_, ceil_divide(std::min(block_, capacity_), keys_per_thread));
    return {target_, std::move(name), ceil_divide(sort_.length, block_), threads};
  }

  Extent find_block(WorkGroup& group) const {
    const Expr begin = group.number() * block_;
    const Expr end = min(begin + block_, sort_.length);
    const Expr first = find_segment(group, begin, 0, sort_.segments - 1);
    return {begin, end, first, find_segment(group, end - 1, first, sort_.segments - 1)};
  }

  /// The segment between `first` and `last` that holds `index`.
  Expr find_segment(WorkGroup& group, const Expr& index, const Expr& first, const Expr& last) const {
    const Range segments{0, std::max<int64_t>(sort_.segments.range().max, 1) - 1};
    if (segments.is_point()) return 0;
    const Variable low = group.variable("segment", first, segments);
    const Variable high = group.variable("last_segment", last, segments);
    group.repeat_while(low < high, [&] {
      const Expr probe = group.let("probe", (low + high + 1) / 2);
      const Expr is_reached = group.let("is_reached", offset(probe) <= index);
      group.assign(low, select(is_reached, probe, low));
      group.assign(high, select(is_reached, high, probe - 1));
    });
    return low;
  }

  [[nodiscard]] Expr offset(const Expr& segment) const { return clamp(sort_.offset(segment), 0, capacity_); }

  [[nodiscard]] Expr blocks_spanned(const Expr& segment) const {
    return (offset(segment + 1) - 1) / block_ - offset(segment) / block_ + 1;
  }

  /// One sort orders all of a block's segments, because a key's group is where its segment starts.
  [[nodiscard]] Kernel sort_blocks() const {
    WorkGroup group = work_group_for_each_block("sort_blocks");
    const Extent block = find_block(group);
    const Ordering local([&](const Expr& i) { return sort_.values(block.begin + i); }, block_, sort_.direction);
    const KeyList keys(group, target_, local, std::min(block_, capacity_));
    const Expr count = group.variable("count", block.end - block.begin, {0, keys.capacity()});
    const auto segment_at = [&](const Expr& i) {
      return find_segment(group, block.begin + i, block.first_segment, block.last_segment);
    };
    group.for_each("i", count,
                   [&](const Expr& i) { keys.store(i, local.key(i, max(offset(segment_at(i)) - block.begin, 0))); });
    keys.sort(count);
    group.for_each("i", count, [&](const Expr& i) {
      const Expr segment = segment_at(i);
      const Expr position = group.let("position", block.begin + local.position(keys[i]));
      group.when(
          blocks_spanned(segment) <= 1, [&] { finish(group, segment, block.begin + i, position); },
          [&] { group.store(runs_[0], {block.begin + i}, ordering_.key(position)); });
    });
    return std::move(group).finish();
  }

  /// Only the segments at a block's ends can reach beyond it. Runs are counted from the segment's own first block, so
  /// a short segment is merged once, wherever it lies.
  [[nodiscard]] Kernel merge_runs(int level) const {
    WorkGroup group = work_group_for_each_block("merge_runs");
    const int64_t width = block_ << level;
    const Extent block = find_block(group);
    group.repeat("end", 0, 1 + cast(int64, block.first_segment < block.last_segment), [&](const Expr& which) {
      const Expr segment = group.let("segment", select(equal(which, 0), block.first_segment, block.last_segment));
      const Expr span = group.let("span", blocks_spanned(segment) * block_);
      const Expr begin = group.let("begin", offset(segment));
      const Expr end = group.let("end", offset(segment + 1));
      const Expr pair = block.begin - (block.begin - begin / block_ * block_) % (2 * width);
      Merge merge{.read = [&](const Expr& i) { return runs_[level % 2][{i}]; },
                  .begin = max(pair, begin),
                  .middle = min(pair + width, end),
                  .end = min(pair + 2 * width, end)};
      const auto run = [&] { merge_together(group, ordering_, merge, max(block.begin, begin), min(block.end, end)); };
      merge.write = [&](const Expr& i, const Expr& key) { finish(group, segment, i, ordering_.position(key)); };
      group.when(width < span && span <= 2 * width, run);
      merge.write = [&](const Expr& i, const Expr& key) { group.store(runs_[1 - level % 2], {i}, key); };
      group.when(2 * width < span, run);
    });
    return std::move(group).finish();
  }

  void finish(WorkGroup& group, const Expr& segment, const Expr& index, const Expr& position) const {
    sort_.write(group, segment, index - offset(segment), position - offset(segment));
  }

  const Target& target_;
  const SegmentedSort& sort_;
  int64_t block_;
  int64_t capacity_;
  Ordering ordering_;
  std::array<Tensor, 2> runs_;
};

}  // namespace

std::vector<Kernel> sorting_kernels(const Target& target, const SegmentedSort& sort, Knobs& knobs) {
  return Sorter(target, sort, knobs).kernels();
}

Tensor argsort(const Tensor& values, const Tensor& offsets, Direction direction) {
  if (values.element_capacity() == 0) return compute(values.shape(), [](const Index&) { return Expr(0); });
  const auto build = [](Direction order, const Target& target, const std::vector<Tensor>& operands,
                        const Tensor& result, Knobs& knobs) {
    const auto offset = [&](const Expr& segment) { return operands[1][{segment}]; };
    const auto write = [&](WorkGroup& group, const Expr& segment, const Expr& place, const Expr& position) {
      group.store(result, {clamp(offset(segment), 0, result.capacity(0)) + place}, position);
    };
    return sorting_kernels(target,
                           {.values = [&](const Expr& i) { return operands[0][{i}]; },
                            .length = result.extent(0),
                            .offset = offset,
                            .segments = operands[1].extent(0) - 1,
                            .longest = result.capacity(0),
                            .direction = order,
                            .write = write},
                           knobs);
  };
  return make_routine(placeholder("order", int64, values.shape(), {0, values.capacity(0) - 1}),
                      {"argsort", {values, offsets}, {direction, build}});
}

}  // namespace kiln
