#include "ops/routines/lanes.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace kiln {

int64_t team_lanes(const Target& target, int64_t useful) {
  if (!target.gpu) return 1;
  const auto most = std::bit_floor(static_cast<uint64_t>(target.gpu->most_threads));
  return static_cast<int64_t>(std::min(most, std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(useful, 1)))));
}

Expr LaneSums::before(const Expr& lane) const { return inclusive_.read_or({lane - 1}, constant(inclusive_.type(), 0)); }

Expr LaneSums::total() const { return inclusive_[{inclusive_.extent(0) - 1}]; }

LaneSums scan_lanes(Team& team, Type type, Range range, const std::function<Expr(const Expr& lane)>& value) {
  // No lane may overwrite what another reads in the same phase, so the steps alternate between two buffers.
  Tensor sums = team.buffer("sums", type, team.lanes(), range);
  Tensor wider = team.buffer("sums", type, team.lanes(), range);
  team.for_lanes([&](const Expr& lane) { team.store(sums, {lane}, cast(type, value(lane))); });
  for (int64_t distance = 1; distance < team.lanes(); distance *= 2) {
    team.for_lanes([&](const Expr& lane) {
      team.store(wider, {lane}, sums.read_or({lane - distance}, constant(type, 0)) + sums[{lane}]);
    });
    std::swap(sums, wider);
  }
  return LaneSums(sums);
}

}  // namespace kiln
