#include "ops/routines/suppression/rounds.h"

#include <algorithm>
#include <utility>

#include "ops/routines/lanes.h"
#include "ops/routines/sorting/argsort.h"
#include "ops/routines/suppression/kept_boxes.h"

namespace kiln {
namespace {

class Rounds {
 public:
  Rounds(const Target& target, const Suppression& suppression, const ClassResults& results)
      : target_(target),
        all_(suppression),
        results_(results),
        classes_(class_count(suppression)),
        boxes_(suppression.scores.extent(2)),
        rounds_(std::clamp<int64_t>(boxes_.range().max / shortest_slice, 2, most_rounds)),
        slice_(max(ceil_divide(boxes_, rounds_), shortest_slice)),
        order_(placeholder("order", int64, {classes_, boxes_}, {struck, boxes_.range().max - 1})),
        kept_(KeptBoxes::temporary(classes_, suppression.limit.range().max)),
        progress_(placeholder("progress", int64, {classes_, 3}, {0, boxes_.range().max})) {}

  [[nodiscard]] std::vector<Kernel> kernels() const {
    std::vector<Kernel> all = sort();
    all.push_back(take_slice(true));
    // The rounds read their progress from memory, so that they are the same two kernels.
    const std::vector<Kernel> round = {strike(), take_slice(false)};
    for (int64_t i = 1; i < rounds_; ++i) all.insert(all.end(), round.begin(), round.end());
    return all;
  }

 private:
  static constexpr int64_t shortest_slice = 256;  ///< One team tests a slice's pairs, so short is cheap.
  static constexpr int64_t most_rounds = 16;
  static constexpr int64_t struck = -1;  ///< In the order, in place of a box that is out.
  /// The columns of `progress_`: how many candidates are settled, and how many boxes kept before and after the last
  /// slice.
  static constexpr int64_t settled = 0;
  static constexpr int64_t kept_before = 1;
  static constexpr int64_t kept_after = 2;

  [[nodiscard]] KeptBoxes kept_of(const Expr& group) const {
    return KeptBoxes::part_of(kept_, group, all_.limit.range().max);
  }

  [[nodiscard]] std::vector<Kernel> sort() const {
    const auto score = [&](const Expr& i) {
      const Index place = unflatten(i, {classes_, boxes_});
      return ClassView(all_, place[0]).score(place[1]);
    };
    const auto write = [&](Team& team, const Expr& group, const Expr& place, const Expr& box) {
      team.store(order_, {group, place}, select(ClassView(all_, group).is_candidate(box), box, struck));
    };
    return sorting_kernels(target_, {.values = score,
                                     .length = classes_ * boxes_,
                                     .offset = [&](const Expr& group) { return group * boxes_; },
                                     .segments = classes_,
                                     .longest = boxes_.range().max,
                                     .direction = Direction::descending,
                                     .write = write});
  }

  [[nodiscard]] Kernel take_slice(bool is_first) const {
    Team team(target_, "take_slice", classes_, team_lanes(target_));
    const Expr group = team.number();
    const ClassView view(all_, group);
    const auto progress = [&](int64_t column) {
      return is_first ? 0 : team.let("progress", progress_[{group, column}]);
    };
    const Expr tested = progress(kept_after);
    const Greedy greedy{.box = [&](const Expr& box) { return view.box(box); },
                        .threshold = team.let("threshold", all_.overlap_threshold),
                        .limit = team.let("limit", all_.limit),
                        .kept = kept_of(group),
                        .count = team.variable("kept_count", tested, {0, all_.limit.range().max}),
                        .tested = tested,
                        .record = [&](const Expr& slot, const Expr& box) { results_.record(team, group, slot, box); }};
    const Variable next = team.variable("next", progress(settled), {0, boxes_.range().max + team.lanes()});
    const Expr end = team.let("end", min(next + slice_, boxes_));
    const Tensor standing = team.buffer("standing", int64, team.lanes(), {0, boxes_.range().max - 1});
    team.repeat_while(next < end && greedy.count < greedy.limit, [&] {
      const auto box = [&](const Expr& lane) { return order_[{group, min(next + lane, end - 1)}]; };
      const auto stands = [&](const Expr& lane) { return next + lane < end && struck < box(lane); };
      const LaneSums places =
          scan_lanes(team, int32, {0, team.lanes()}, [&](const Expr& lane) { return cast(int32, stands(lane)); });
      team.for_lanes([&](const Expr& lane) {
        team.when(stands(lane), [&] { team.store(standing, {cast(int64, places.before(lane))}, box(lane)); });
      });
      keep_greedily(team, greedy, team.let("count", cast(int64, places.total())),
                    [&](const Expr& i) { return standing[{i}]; });
      team.assign(next, next + team.lanes());
    });
    team.store(progress_, {group, settled}, end);
    team.store(progress_, {group, kept_before}, tested);
    team.store(progress_, {group, kept_after}, greedy.count);
    results_.record_count(team, group, greedy.count);
    return std::move(team).finish();
  }

  /// Several lanes share each candidate's tests, because there are seldom enough candidates to fill the device.
  [[nodiscard]] Kernel strike() const {
    const int64_t lanes = team_lanes(target_);
    const int64_t helpers = std::min<int64_t>(lanes, 8);
    const int64_t width = lanes / helpers;
    const int64_t blocks = ceil_divide(boxes_.range().max - shortest_slice, width);
    Team team(target_, "strike", classes_ * blocks, lanes);
    const Expr group = team.number() / blocks;
    const Expr first = team.let("first", progress_[{group, settled}] + team.number() % blocks * width);
    const Expr end = team.let("end", progress_[{group, kept_after}]);
    const Tensor hits = team.buffer("hits", int32, lanes);
    team.for_lanes([&](const Expr& lane) {
      const Expr place = first + lane % width;
      const Expr number = team.let("number", order_.read_or({group, place}, struck));
      const Variable is_suppressed = team.variable("is_suppressed", truth(false));
      team.when(struck < number && end < all_.limit, [&] {
        kept_of(group).test(team, fetch(team, ClassView(all_, group).box(number)),
                            team.let("threshold", all_.overlap_threshold),
                            progress_[{group, kept_before}] + lane / width, end, helpers, is_suppressed);
      });
      team.store(hits, {lane}, cast(int32, is_suppressed));
    });
    team.for_each("i", width, [&](const Expr& i) {
      Expr any = hits[{i}];
      for (int64_t helper = 1; helper < helpers; ++helper) any = any || hits[{helper * width + i}];
      team.when(0 < any, [&] { team.store(order_, {group, first + i}, struck); });
    });
    return std::move(team).finish();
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
                                       const ClassResults& results) {
  return Rounds(target, suppression, results).kernels();
}

}  // namespace kiln
