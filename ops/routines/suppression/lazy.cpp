#include "ops/routines/suppression/lazy.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ops/routines/sorting/selection.h"
#include "ops/routines/suppression/binned_boxes.h"
#include "ops/routines/threads.h"

namespace kiln {
namespace {

/// Remembers how far along the order the selections have got.
class Bookmark {
 public:
  Bookmark(WorkGroup& group, const Ordering& ordering, int64_t capacity)
      : group_(group),
        ordering_(ordering),
        narrow_(capacity < Range::of(int32).max ? int32 : int64),
        rank_(group.variable("last_rank", lowest(int32))),
        box_(group.variable("last_box", constant(narrow_, -1))) {}

  [[nodiscard]] Expr precedes(const Expr& box) const {
    const Expr rank = ordering_.rank(box);
    return rank_ < rank || (equal(rank_, rank) && box_ < cast(narrow_, box));
  }

  void move_to(const Expr& box) const {
    group_.assign(rank_, ordering_.rank(box));
    group_.assign(box_, cast(narrow_, box));
  }

 private:
  WorkGroup& group_;
  const Ordering& ordering_;
  Type narrow_;  ///< Narrow lanes make fewer vectors.
  Variable rank_;
  Variable box_;
};

KeptBoxes room_for_kept(WorkGroup& group, const Target& target, const Expr& classes, int64_t most) {
  if (target.gpu) return KeptBoxes::part_of(KeptBoxes::temporary(classes, most), group.number(), most);
  return KeptBoxes({group.buffer("kept", float32, KeptBoxes::elements_for(most))});
}

/// A few groups of kept boxes are tested sooner than a bin is found.
int64_t count_bins(const Target& target, int64_t most_kept, Knobs& knobs) {
  constexpr int64_t many_boxes = 512;
  if (target.gpu || most_kept <= KeptBoxes::group_size) return 1;
  return knobs.ask("bins", {1, 8, 32, 128}, most_kept >= many_boxes ? 128 : 1);
}

}  // namespace

Kernel suppress_lazily(const Target& target, Suppression suppression, const ClassResults& results, Knobs& knobs) {
  const Expr& boxes = suppression.scores.extent(2);
  const int64_t capacity = boxes.range().max;
  WorkGroup group(target, "suppress", class_count(suppression), work_group_size(target, capacity));
  Expr& least_score = suppression.score_threshold;
  if (least_score.defined()) least_score = group.let("least_score", least_score);
  const ClassView view(suppression, group.number());
  const Ordering ordering([&](const Expr& box) { return view.score(box); }, capacity, Direction::descending);
  const Expr limit = group.let("limit", suppression.limit);
  const int64_t bins = count_bins(target, limit.range().max, knobs);
  const Greedy greedy{
      .box = [&](const Expr& box) { return view.box(box); },
      .threshold = group.let("threshold", suppression.overlap_threshold),
      .limit = limit,
      .kept = room_for_kept(group, target, class_count(suppression), BinnedBoxes::slots_for(limit.range().max, bins)),
      .count = group.variable("kept_count", 0, {0, limit.range().max}),
      .record = [&](const Expr& slot, const Expr& box) { results.record(group, group.number(), slot, box); }};

  std::optional<BinnedBoxes> binned;
  if (!target.gpu) binned.emplace(group, greedy, bins);

  const Bookmark bookmark(group, ordering, capacity);
  const Candidates candidates{.begin = 0,
                              .end = boxes,
                              .screen = [&](const Expr& box) { return view.is_candidate(box); },
                              .admits = [&](const Expr& box) { return bookmark.precedes(box); }};
  // Each selection costs a pass over the scores, so they grow, and start larger where that pass is long.
  const int64_t most = std::min(capacity, most_selected_at_once(target));
  const Variable wanted = group.variable(
      "wanted", min(knobs.ask("first_selection", {1, 2, 4, 8}, 2) * limit + 32 + boxes / 128, most), {1, most});
  const Variable may_have_more = group.variable("may_have_more", truth(true));
  group.repeat_while(may_have_more && greedy.count < limit, [&] {
    const Selection best = select_first(group, target, ordering, candidates, wanted);
    const auto position = [&](const Expr& i) { return ordering.position(best.keys[i]); };
    if (binned) {
      binned->keep(best.count, position);
    } else {
      keep_greedily(group, greedy, best.count, position);
    }
    group.assign(may_have_more, equal(best.count, wanted) && wanted < boxes);
    group.when(may_have_more, [&] {
      bookmark.move_to(position(best.count - 1));
      group.assign(wanted, min(4 * wanted, most));
    });
  });
  results.record_count(group, group.number(), greedy.count);
  return std::move(group).finish();
}

}  // namespace kiln
