#pragma once

#include "ir/tensor.h"
#include "ops/routines/sorting/ordering.h"

namespace kiln {

/// The positions of the first `count` elements along `axis`, in order. `count` is a dimension.
/// It never exceeds the axis.
Tensor first_positions(const Tensor& x, size_t axis, const Expr& count, Direction direction);

}  // namespace kiln
