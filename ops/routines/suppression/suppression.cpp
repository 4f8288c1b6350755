#include "ops/routines/suppression/suppression.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/routine.h"
#include "ops/routines/suppression/lazy.h"
#include "ops/routines/suppression/rounds.h"
#include "ops/routines/threads.h"

namespace kiln {
namespace {

// The routine's result is the number of kept boxes, followed by an entry for each: class × box capacity + box.

std::vector<Kernel> class_kernels(const Target& target, const Suppression& suppression, const ClassResults& results,
                                  Knobs& knobs) {
  constexpr int64_t many_pairs = int64_t{1} << 24;
  constexpr int64_t few_classes = 16;
  const bool has_long_classes = suppression.scores.capacity(2) > many_pairs / suppression.limit.range().max;
  const bool suits_rounds = target.gpu && class_count(suppression).range().max <= few_classes &&
                            suppression.scores.capacity(2) > shortest_slice;
  if (suits_rounds && knobs.ask_whether("in_rounds", has_long_classes))
    return suppress_in_rounds(target, suppression, results, knobs);
  return {suppress_lazily(target, suppression, results, knobs)};
}

/// Packs the classes' lists together. A work-group takes a run of classes, and adds up the counts before it for itself.
Kernel join_classes(const Target& target, const Tensor& counts, const Tensor& lists, int64_t boxes,
                    const Tensor& result) {
  constexpr int64_t most_work_groups = 128;
  const Expr& classes = counts.extent(0);
  const int64_t share = ceil_divide(counts.capacity(0), target.gpu ? most_work_groups : 1);
  const int64_t work_groups = ceil_divide(counts.capacity(0), share);
  WorkGroup group(target, "join_classes", work_groups,
                  work_group_size(target, std::max(lists.capacity(1), counts.capacity(0))));
  const Expr first = min(group.number() * share, classes);
  const Range totals{0, lists.element_capacity()};
  const ThreadSums earlier = scan_threads(group, int64, totals, [&](const Expr& thread) -> Expr {
    const Variable sum = group.variable("sum", 0, totals);
    group.repeat("turn", 0, ceil_divide(first - thread, group.threads()),
                 [&](const Expr& turn) { group.assign(sum, sum + counts[{turn * group.threads() + thread}]); });
    return sum;
  });
  const Variable total = group.variable("total", earlier.total(), totals);
  group.repeat("class", first, min(first + share, classes), [&](const Expr& batch_class) {
    group.for_each("i", counts[{batch_class}], [&](const Expr& i) {
      group.store(result, {1 + total + i}, batch_class * boxes + lists[{batch_class, i}]);
    });
    group.assign(total, total + counts[{batch_class}]);
  });
  group.when(equal(group.number(), work_groups - 1), [&] { group.store(result, {0}, total); });
  return std::move(group).finish();
}

std::vector<Kernel> kernels(const Target& target, const Suppression& suppression, const Tensor& result, Knobs& knobs) {
  const Expr classes = class_count(suppression);
  if (classes.is(1)) {
    return class_kernels(target, suppression,
                         {[&](WorkGroup& group, const Expr&, const Expr& slot, const Expr& box) {
                            group.store(result, {1 + slot}, box);
                          },
                          [&](WorkGroup& group, const Expr&, const Expr& count) { group.store(result, {0}, count); }},
                         knobs);
  }
  const int64_t boxes = suppression.scores.capacity(2);
  const int64_t most = suppression.limit.range().max;
  const Tensor counts = placeholder("counts", int64, {classes}, {0, most});
  const Tensor lists = placeholder("lists", int64, {classes, most}, {0, boxes - 1});
  std::vector<Kernel> all = class_kernels(target, suppression,
                                          {[&](WorkGroup& group, const Expr& batch_class, const Expr& slot,
                                               const Expr& box) { group.store(lists, {batch_class, slot}, box); },
                                           [&](WorkGroup& group, const Expr& batch_class, const Expr& count) {
                                             group.store(counts, {batch_class}, count);
                                           }},
                                          knobs);
  all.push_back(join_classes(target, counts, lists, boxes, result));
  return all;
}

Tensor scalar(const Expr& value) {
  return compute({}, [&](const Index&) { return value; });
}

/// `most` bounds each class's boxes.
Tensor kept_entries(const Suppression& suppression, int64_t most) {
  const Tensor& scores = suppression.scores;
  std::vector<Tensor> operands = {suppression.boxes, scores, scalar(suppression.limit),
                                  scalar(suppression.overlap_threshold)};
  if (suppression.score_threshold.defined()) operands.push_back(scalar(suppression.score_threshold));
  const auto build = [](const auto& settings, const Target& target, const std::vector<Tensor>& given,
                        const Tensor& result, Knobs& knobs) {
    const Expr limit = clamp(given[2][{}], 0, settings.second);
    const Expr least_score = given.size() > 4 ? given[4][{}] : Expr();
    return kernels(target, {given[0], given[1], settings.first, limit, given[3][{}], least_score}, result, knobs);
  };
  const int64_t capacity = scores.capacity(0) * scores.capacity(1) * most;
  return make_routine(placeholder("kept", int64, {1 + capacity}, {0, scores.element_capacity()}),
                      {"suppression", operands, {std::pair(suppression.encoding, most), build}, /*limit_operand=*/2});
}

}  // namespace

Tensor suppress_non_maxima(const Suppression& suppression) {
  const std::vector<int64_t> capacity = suppression.scores.capacity();
  const int64_t most = std::clamp<int64_t>(suppression.limit.range().max, 0, capacity[2]);
  if (capacity[0] * capacity[1] * most == 0) return compute({0, 3}, [](const Index&) { return Expr(0); });

  const Tensor entries = kept_entries(suppression, most);
  const Expr count = make_extent(entries[{0}], entries.capacity(0) - 1, "kept_boxes");
  return compute({count, 3}, [&](const Index& i) {
    const Expr entry = entries[{1 + i[0]}];
    const Expr batch_class = min(entry / capacity[2], capacity[0] * capacity[1] - 1);
    const Index place = unflatten(batch_class, {suppression.scores.extent(0), suppression.scores.extent(1)});
    return select(equal(i[1], 0), place[0], select(equal(i[1], 1), place[1], entry % capacity[2]));
  });
}

}  // namespace kiln
