// Finding the first few elements of an order, without sorting the rest.
#pragma once

#include <functional>

#include "ops/routines/merge_sort.h"

namespace kiln {

/// The positions from `begin` up to `end` that `admits` lets in. It runs in vectors, so it may add no statement.
struct Candidates {
  Expr begin;
  Expr end;
  std::function<Expr(const Expr& position)> admits = [](const Expr&) { return truth(true); };
};

struct Selection {
  KeyList keys;  ///< Sorted.
  Expr count;
};

/// The first `wanted` candidates, or all if there are fewer. Call it from uniform code.
///
/// Candidates stream past a bar, and those that clear it join a list. Whenever the list is about twice as long as
/// wanted, it is cut back, and the last one that stays sets the bar.
Selection select_first(Team& team, const Target& target, const Ordering& ordering, const Candidates& candidates,
                       const Expr& wanted);

}  // namespace kiln
