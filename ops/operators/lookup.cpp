#include "ops/operators/lookup.h"

#include <algorithm>

#include "ops/operators/checks.h"

namespace kiln {
namespace {

/// (offset + position × multiplier) / divisor, rounded down.
struct Formula {
  int64_t offset = 0;
  int64_t multiplier = 1;
  int64_t divisor = 1;

  [[nodiscard]] bool gives(const Integers& table) const {
    for (int64_t position = 0; position < std::ssize(table); ++position) {
      if (table[position] != floor_divide(offset + position * multiplier, divisor)) return false;
    }
    return true;
  }
};

Formula guess_progression(const Integers& table) { return {table[0], table.size() > 1 ? table[1] - table[0] : 0}; }

/// Only the first and last steps of a staircase can be short, so the longer of the first two gives the divisor.
Formula guess_staircase(const Integers& table) {
  const int64_t first_step = std::ranges::count(table, table[0]);
  const int64_t divisor = std::max<int64_t>(first_step, std::ranges::count(table, table[0] + 1));
  return {(table[0] + 1) * divisor - first_step, 1, divisor};
}

}  // namespace

Expr look_up(const Call& call, const Integers& table, const Expr& position) {
  if (table.empty()) return 0;
  for (const Formula& formula : {guess_progression(table), guess_staircase(table)}) {
    if (formula.gives(table)) return (formula.offset + position * formula.multiplier) / formula.divisor;
  }
  const Tensor elements = call.make_constant(Array::of_integers({std::ssize(table)}, table));
  const auto [least, greatest] = std::ranges::minmax(table);
  return clamp(elements[{position}], least, greatest);
}

bool are_indices_within(Call& call, const Shape& extents) {
  Index any = axes_for(call.input(1).shape());
  for (int64_t k = 0; k < std::ssize(extents); ++k) {
    if (extents.size() > 1) any.back() = k;
    if (!call.is_within(1, any, extents[k])) return false;
  }
  return true;
}

Tensor sequence_lengths(Call& call, size_t position, const Expr& batch, const Expr& most) {
  const Tensor given = shaped_input(call, position, call.input(position, Types::indices).type(), {batch});
  Tensor lengths = compute({batch}, [&](const Index& i) { return cast(int64, given[i]); });
  require_everywhere(
      call, {batch}, [&](const Index& i) { return 0 <= lengths[i] && lengths[i] <= most; },
      "a sequence's length is negative, or longer than the sequence", "check the lengths");
  return lengths;
}

}  // namespace kiln
