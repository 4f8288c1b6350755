// What the routines' teams have in common: how wide they are, and how their lanes add up.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>

#include "ir/team.h"

namespace kiln {

/// How many lanes a team should have, if it can keep at most `useful` of them busy. It is a power of two, and 1 on a
/// CPU, where a phase is only a loop.
int64_t team_lanes(const Target& target, int64_t useful = std::numeric_limits<int64_t>::max());

/// Running sums over a team's lanes. They may be read until the end of the body that they were made in.
class LaneSums {
 public:
  explicit LaneSums(Tensor inclusive) : inclusive_(std::move(inclusive)) {}

  /// The sum of the lanes below `lane`.
  [[nodiscard]] Expr before(const Expr& lane) const;
  /// The sum of all lanes. It is uniform.
  [[nodiscard]] Expr total() const;

 private:
  Tensor inclusive_;
};

/// Scans one value for each lane, in Hillis and Steele's log2(lanes) phases. Call it from uniform code. `value` runs in
/// a phase, so it may add statements of its own. Every partial sum has `type`, and if an integer lies in `range`.
///
///   const LaneSums hits = scan_lanes(team, int32, {0, team.lanes()}, [&](const Expr& lane) { return is_hit(lane); });
///   team.for_lanes([&](const Expr& lane) { ... cast(int64, hits.before(lane)) ... });
LaneSums scan_lanes(Team& team, Type type, Range range, const std::function<Expr(const Expr& lane)>& value);

}  // namespace kiln
