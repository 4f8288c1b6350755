#include "ops/routines/suppression/rounds.h"

#include <algorithm>
#include <utility>

#include "ops/routines/sorting/argsort.h"
#include "ops/routines/suppression/kept_boxes.h"
#include "ops/routines/threads.h"

namespace kiln {
namespace {

int64_t count_rounds(int64_t most_slices, Knobs& knobs) {
  return knobs.ask("rounds", doublings_below(std::min<int64_t>(most_slices, 64), 2),
                   std::clamp<int64_t>(most_slices, 2, 16));
}

class Rounds {
 public:
  Rounds(const Target& target, const Suppression& suppression, const ClassResults& results, Knobs& knobs)
      : target_(target),
        all_(suppression),
        results_(results),
        classes_(class_count(suppression)),
        boxes_(suppression.scores.extent(2)),
        rounds_(count_rounds(boxes_.range().max / shortest_slice, knobs)),
        slice_(max(ceil_divide(boxes_, rounds_), shortest_slice)),
        order_(placeholder("order", int64, {classes_, boxes_}, {struck, boxes_.range().max - 1})),
        kept_(KeptBoxes::temporary(classes_, suppression.limit.range().max)),
        progress_(placeholder("progress", int64, {classes_, 3}, {0, boxes_.range().max})) {}

  [[nodiscard]] std::vector<Kernel> kernels(Knobs& knobs) const {
    std::vector<Kernel> all = sort(knobs);
    all.push_back(take_slice(true));
    // The rounds read their progress from memory, so that they are the same two kernels.
    const std::vector<Kernel> round = {strike(), take_slice(false)};
    for (int64_t i = 1; i < rounds_; ++i) all.insert(all.end(), round.begin(), round.end());
    return all;
  }

 private:
  static constexpr int64_t struck = -1;  ///< In the order, in place of a box that is out.
  /// The columns of `progress_`: how many candidates are settled, and how many boxes kept before and after the last
  /// slice.
  static constexpr int64_t settled = 0;
  static constexpr int64_t kept_before = 1;
  static constexpr int64_t kept_after = 2;

  [[nodiscard]] KeptBoxes kept_of(const Expr& batch_class) const {
    return KeptBoxes::part_of(kept_, batch_class, all_.limit.range().max);
  }

  [[nodiscard]] std::vector<Kernel> sort(Knobs& knobs) const {
    const auto score = [&](const Expr& i) {
      const Index place = unflatten(i, {classes_, boxes_});
      return ClassView(all_, place[0]).score(place[1]);
    };
    const auto write = [&](WorkGroup& group, const Expr& batch_class, const Expr& place, const Expr& box) {
      group.store(order_, {batch_class, place}, select(ClassView(all_, batch_class).is_candidate(box), box, struck));
    };
    return sorting_kernels(target_,
                           {.values = score,
                            .length = classes_ * boxes_,
                            .offset = [&](const Expr& batch_class) { return batch_class * boxes_; },
                            .segments = classes_,
                            .longest = boxes_.range().max,
                            .direction = Direction::descending,
                            .write = write},
                           knobs);
  }

  [[nodiscard]] Kernel take_slice(bool is_first) const {
    WorkGroup group(target_, "take_slice", classes_, work_group_size(target_));
    const Expr batch_class = group.number();
    const ClassView view(all_, batch_class);
    const auto progress = [&](int64_t column) {
      return is_first ? 0 : group.let("progress", progress_[{batch_class, column}]);
    };
    const Expr tested = progress(kept_after);
    const Greedy greedy{
        .box = [&](const Expr& box) { return view.box(box); },
        .threshold = group.let("threshold", all_.overlap_threshold),
        .limit = group.let("limit", all_.limit),
        .kept = kept_of(batch_class),
        .count = group.variable("kept_count", tested, {0, all_.limit.range().max}),
        .tested = tested,
        .record = [&](const Expr& slot, const Expr& box) { results_.record(group, batch_class, slot, box); }};
    const Variable next = group.variable("next", progress(settled), {0, boxes_.range().max + group.threads()});
    const Expr end = group.let("end", min(next + slice_, boxes_));
    const Tensor standing = group.buffer("standing", int64, group.threads(), {0, boxes_.range().max - 1});
    group.repeat_while(next < end && greedy.count < greedy.limit, [&] {
      const auto box = [&](const Expr& thread) { return order_[{batch_class, min(next + thread, end - 1)}]; };
      const auto stands = [&](const Expr& thread) { return next + thread < end && struck < box(thread); };
      const ThreadSums places = scan_threads(group, int32, {0, group.threads()},
                                             [&](const Expr& thread) { return cast(int32, stands(thread)); });
      group.for_threads([&](const Expr& thread) {
        group.when(stands(thread), [&] { group.store(standing, {cast(int64, places.before(thread))}, box(thread)); });
      });
      keep_greedily(group, greedy, group.let("count", cast(int64, places.total())),
                    [&](const Expr& i) { return standing[{i}]; });
      group.assign(next, next + group.threads());
    });
    group.store(progress_, {batch_class, settled}, end);
    group.store(progress_, {batch_class, kept_before}, tested);
    group.store(progress_, {batch_class, kept_after}, greedy.count);
    results_.record_count(group, batch_class, greedy.count);
    return std::move(group).finish();
  }

  /// Several threads share each candidate's tests, because there are seldom enough candidates to fill the device.
  [[nodiscard]] Kernel strike() const {
    const int64_t threads = work_group_size(target_);
    const int64_t helpers = std::min<int64_t>(threads, 8);
    const int64_t width = threads / helpers;
    const int64_t blocks = ceil_divide(boxes_.range().max - shortest_slice, width);
    WorkGroup group(target_, "strike", classes_ * blocks, threads);
    const Expr batch_class = group.number() / blocks;
    const Expr first = group.let("first", progress_[{batch_class, settled}] + group.number() % blocks * width);
    const Expr end = group.let("end", progress_[{batch_class, kept_after}]);
    const Tensor hits = group.buffer("hits", int32, threads);
    group.for_threads([&](const Expr& thread) {
      const Expr place = first + thread % width;
      const Expr number = group.let("number", order_.read_or({batch_class, place}, struck));
      const Variable is_suppressed = group.variable("is_suppressed", truth(false));
      group.when(struck < number && end < all_.limit, [&] {
        kept_of(batch_class)
            .test(group, fetch(group, ClassView(all_, batch_class).box(number)),
                  group.let("threshold", all_.overlap_threshold),
                  progress_[{batch_class, kept_before}] + thread / width, end, helpers, is_suppressed);
      });
      group.store(hits, {thread}, cast(int32, is_suppressed));
    });
    group.for_each("i", width, [&](const Expr& i) {
      Expr any = hits[{i}];
      for (int64_t helper = 1; helper < helpers; ++helper) any = any | hits[{helper * width + i}];
      group.when(0 < any, [&] { group.store(order_, {batch_class, first + i}, struck); });
    });
    return std::move(group).finish();
  }

  const Target& target_;
  const Suppression& all_;
  const ClassResults& results_;
  Expr classes_;
  Expr boxes_;
  int64_t rounds_;
  Expr slice_;
  Tensor order_;
  Tensor kept_;
  Tensor progress_;
};

}  // namespace

std::vector<Kernel> suppress_in_rounds(const Target& target, const Suppression& suppression,
                                       const ClassResults& results, Knobs& knobs) {
  return Rounds(target, suppression, results, knobs).kernels(knobs);
}

}  // namespace kiln
