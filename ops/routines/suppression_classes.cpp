#include "ops/routines/suppression_classes.h"

#include <algorithm>
#include <utility>

#include "ops/routines/argsort.h"
#include "ops/routines/kept_boxes.h"
#include "ops/routines/lanes.h"
#include "ops/routines/selection.h"

namespace kiln {
namespace {

/// One class's scores and boxes.
class ClassView {
 public:
  ClassView(const Suppression& suppression, const Expr& group)
      : all_(suppression), place_(unflatten(group, {all_.scores.extent(0), all_.scores.extent(1)})) {}

  [[nodiscard]] Expr score(const Expr& box) const { return all_.scores[{place_[0], place_[1], box}]; }
  [[nodiscard]] Expr is_candidate(const Expr& box) const {
    return all_.score_threshold.defined() ? all_.score_threshold < score(box) : truth(true);
  }
  [[nodiscard]] Box box(const Expr& box) const {
    return Box::decode(all_.encoding, [&](int64_t i) { return all_.boxes[{place_[0], box, i}]; });
  }

 private:
  const Suppression& all_;
  Index place_;
};

Expr class_count(const Suppression& suppression) { return suppression.scores.extent(0) * suppression.scores.extent(1); }

KeptBoxes kept_in_temporary(const Tensor& temporary, const Suppression& suppression, const Expr& group) {
  return KeptBoxes({temporary, group * KeptBoxes::elements_for(suppression.limit.range().max)});
}

Tensor temporary_for_kept(const Suppression& suppression) {
  return placeholder("kept", float32,
                     {class_count(suppression) * KeptBoxes::elements_for(suppression.limit.range().max)});
}

/// A team for each class selects the best few candidates, goes through them, and comes back for more only if the limit
/// has not been reached.
Kernel suppress_lazily(const Target& target, Suppression suppression, const ClassResults& results) {
  const Expr& boxes = suppression.scores.extent(2);
  const int64_t capacity = boxes.range().max;
  Team team(target, "suppress", class_count(suppression), team_lanes(target, capacity));
  if (suppression.score_threshold.defined())
    suppression.score_threshold = team.let("least", suppression.score_threshold);
  const Expr group = team.number();
  const ClassView view(suppression, group);
  const Ordering ordering([&](const Expr& box) { return view.score(box); }, capacity, Direction::descending);
  const Expr limit = team.let("limit", suppression.limit);
  const Greedy greedy{
      .box = [&](const Expr& box) { return view.box(box); },
      .threshold = team.let("threshold", suppression.overlap_threshold),
      .limit = limit,
      .kept = target.gpu ? kept_in_temporary(temporary_for_kept(suppression), suppression, group)
                         : KeptBoxes({team.buffer("kept", float32, KeptBoxes::elements_for(limit.range().max))}),
      .count = team.variable("kept_count", 0, {0, limit.range().max}),
      .record = [&](const Expr& slot, const Expr& box) { results.record(team, group, slot, box); }};

  // Each helping costs a pass over the scores, so they grow: on a GPU, as far as local memory allows.
  const int64_t most = std::min(capacity, target.gpu ? KeyList::local_capacity(*target.gpu) / 2 : capacity);
  const Variable wanted = team.variable("wanted", min(2 * limit + 32, most), {1, most});
  const Type narrow = capacity < Range::of(int32).max ? int32 : int64;  // Narrow lanes make fewer vectors.
  const Variable last_rank = team.variable("last_rank", lowest(int32));
  const Variable last_box = team.variable("last_box", constant(narrow, -1));
  const auto is_left = [&](const Expr& box) {
    const Expr rank = ordering.rank(box);
    return view.is_candidate(box) && (last_rank < rank || (equal(last_rank, rank) && last_box < cast(narrow, box)));
  };
  const Variable may_have_more = team.variable("may_have_more", truth(true));
  team.repeat_while(may_have_more && greedy.count < limit, [&] {
    const Selection best = select_first(team, target, ordering, {0, boxes, is_left}, wanted);
    const auto position = [&](const Expr& i) { return ordering.position(best.keys[i]); };
    keep_greedily(team, greedy, best.count, position);
    team.assign(may_have_more, equal(best.count, wanted) && wanted < boxes);
    team.when(may_have_more, [&] {
      team.assign(last_rank, ordering.rank(position(best.count - 1)));
      team.assign(last_box, cast(narrow, position(best.count - 1)));
      team.assign(wanted, min(4 * wanted, most));
    });
  });
  results.record_count(team, group, greedy.count);
  return std::move(team).finish();
}

/// For a few long classes on a GPU, which a team for each would leave idle. The scores are sorted, and then taken in
/// slices: one team goes through a slice, and the whole device strikes out what its boxes suppress in the later ones.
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
        kept_(temporary_for_kept(suppression)),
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
  static constexpr int64_t shortest_slice = 1024;
  static constexpr int64_t most_rounds = 16;
  static constexpr int64_t struck = -1;  ///< In the order, in place of a box that is out.
  /// The columns of `progress_`: how many candidates are settled, and how many boxes kept before and after the last
  /// slice.
  static constexpr int64_t settled = 0;
  static constexpr int64_t kept_before = 1;
  static constexpr int64_t kept_after = 2;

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
                        .kept = kept_in_temporary(kept_, all_, group),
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

  [[nodiscard]] Kernel strike() const {
    const int64_t lanes = team_lanes(target_, 64);
    const int64_t blocks = ceil_divide(boxes_.range().max - shortest_slice, lanes);
    Team team(target_, "strike", classes_ * blocks, lanes);
    const Expr group = team.number() / blocks;
    team.for_lanes([&](const Expr& lane) {
      const Expr place = team.let("place", progress_[{group, settled}] + team.number() % blocks * lanes + lane);
      const Expr end = team.let("end", progress_[{group, kept_after}]);
      team.when(place < boxes_ && end < all_.limit, [&] {
        team.when(struck < order_[{group, place}], [&] {
          const Box box = fetch(team, ClassView(all_, group).box(order_[{group, place}]));
          const Variable is_suppressed = team.variable("is_suppressed", truth(false));
          kept_in_temporary(kept_, all_, group)
              .test(team, box, team.let("threshold", all_.overlap_threshold), progress_[{group, kept_before}], end, 1,
                    is_suppressed);
          team.when(is_suppressed, [&] { team.store(order_, {group, place}, struck); });
        });
      });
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

std::vector<Kernel> class_kernels(const Target& target, const Suppression& suppression, const ClassResults& results) {
  constexpr int64_t many_pairs = int64_t{1} << 24;
  constexpr int64_t few_classes = 16;
  const bool has_long_classes = suppression.scores.capacity(2) > many_pairs / suppression.limit.range().max;
  if (target.gpu && has_long_classes && class_count(suppression).range().max <= few_classes) {
    return Rounds(target, suppression, results).kernels();
  }
  return {suppress_lazily(target, suppression, results)};
}

}  // namespace kiln
