// Positions that come from a tensor.
#pragma once

#include "ops/call.h"

namespace kiln {

/// `table[position]`. A table of the form `a + k × position` or `(position + a) / k` becomes that arithmetic, so that
/// a load through it is a view. Any other becomes a constant, whose elements are clamped to tell the IR their range.
Expr look_up(const Call& call, const Integers& table, const Expr& position);

/// Whether the indices in input 1 certainly lie between 0 and `extents`, so that they need no check. If there are
/// several extents, the last dimension of the indices runs over them.
bool are_indices_within(Call& call, const Shape& extents);

/// An input that gives each sequence of a batch a length of up to `most`, as int64.
Tensor sequence_lengths(Call& call, size_t position, const Expr& batch, const Expr& most);

}  // namespace kiln
