#include "ops/routines/sorting/selection.h"

#include <algorithm>

#include "ops/routines/lanes.h"
#include "ops/routines/sorting/shortlist.h"

namespace kiln {
namespace {

constexpr int64_t tested_per_lane = 4;  ///< Between two scans across a team.

/// Room for the keys that stay, for as many more, and for one stride. A GPU gives up some to stay in local memory.
int64_t list_capacity(const Target& target, int64_t wanted, int64_t stride) {
  const int64_t ample = 2 * wanted + stride;
  const int64_t local = target.gpu ? KeyList::local_capacity(*target.gpu) : 0;
  return wanted + wanted / 4 + stride <= local ? std::min(ample, local) : ample;
}

/// Each lane counts what it has to add, a scan gives it a place, and it looks again.
void append_together(const Shortlist& list) {
  Team& team = list.team;
  const Expr& end = list.candidates.end;
  const auto for_passing = [&](const Expr& lane, const Team::LoopBody& accept) {
    const auto test = [&](const Expr& turn) {
      const Expr position = list.next + turn * team.lanes() + lane;
      team.when(position < end && list.passes(min(position, end - 1)), [&] { accept(position); });
    };
    team.repeat("turn", 0, tested_per_lane, test, LoopKind::unrolled);
  };
  const LaneSums places = scan_lanes(team, int32, {0, list.stride}, [&](const Expr& lane) -> Expr {
    const Variable passed = team.variable("passed", constant(int32, 0), {0, tested_per_lane});
    for_passing(lane, [&](const Expr&) { team.assign(passed, passed + 1); });
    return passed;
  });
  team.for_lanes([&](const Expr& lane) {
    const Variable place =
        team.variable("place", list.count + cast(int64, places.before(lane)), {0, list.keys.capacity()});
    for_passing(lane, [&](const Expr& position) {
      list.keys.store(place, list.ordering.key(position));
      team.assign(place, place + 1);
    });
  });
  team.assign(list.count, list.count + cast(int64, places.total()));
  team.assign(list.next, list.next + list.stride);
}

void fill_together(const Shortlist& list) {
  Team& team = list.team;
  const Expr left = list.candidates.end - list.next;
  team.repeat_while(0 < left, [&] {
    team.repeat_while(0 < left && list.count + min(left, list.stride) <= list.keys.capacity(),
                      [&] { append_together(list); });
    list.keys.sort(list.count);
    team.assign(list.count, min(list.count, list.wanted));
    team.when(0 < left, [&] { list.raise_bar(list.keys[list.count - 1]); });
  });
}

}  // namespace

Selection select_first(Team& team, const Target& target, const Ordering& ordering, const Candidates& candidates,
                       const Expr& wanted) {
  const int64_t stride = team.lanes() == 1 ? lone_stride : team.lanes() * tested_per_lane;
  const int64_t most = std::max<int64_t>(wanted.range().max, 1);
  const int64_t longest = std::max((candidates.end - candidates.begin).range().max, most);
  const KeyList keys(team, target, ordering, std::min(list_capacity(target, most, stride), longest));
  const Shortlist list{.team = team,
                       .ordering = ordering,
                       .candidates = candidates,
                       .wanted = wanted,
                       .stride = stride,
                       .keys = keys,
                       .count = team.variable("count", 0, {0, keys.capacity()}),
                       .next = team.variable("next", select(0 < wanted, candidates.begin, candidates.end),
                                             {0, candidates.end.range().max + stride}),
                       .bar = team.variable("bar", highest(ordering.rank(0).type()))};
  (team.lanes() == 1 ? fill_alone : fill_together)(list);
  return {keys, team.let("selected", min(list.count, wanted))};
}

int64_t most_selected_at_once(const Target& target) {
  if (!target.gpu) return int64_t{1} << 18;
  return (KeyList::local_capacity(*target.gpu) - team_lanes(target) * tested_per_lane) * 2 / 3;
}

}  // namespace kiln
