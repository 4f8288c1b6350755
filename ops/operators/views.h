// Stages that are a single load, which the graph passes can fold into their neighbours.
#pragma once

#include <vector>

#include "ir/tensor.h"

namespace kiln {

/// The same elements in the same order, under a shape of equal volume. If a run can break that, it gets zeros.
///
///   [1, 6, 4, 5] as [2, 3, 20]    =>    y[a, b, c] = x[0, 3a + b, c / 5, c % 5]
Tensor reshaped(const Tensor& x, const Shape& shape);

/// `x` under a shape that is required to equal its own, but is not the same expression. Beyond `x` there are zeros.
Tensor fitted(const Tensor& x, const Shape& shape);

/// Dimension d of the result is dimension `order[d]` of `x`.
Tensor transposed(const Tensor& x, const std::vector<size_t>& order);

/// 0, 1, 2 and so on, from `begin` up to but not including `end`.
std::vector<size_t> axis_range(size_t begin, size_t end);

/// A run of an index or of a shape.
Index slice_of(const Index& list, size_t begin, size_t end);
/// An index or a shape with one entry replaced.
Index with(Index list, size_t position, const Expr& entry);

}  // namespace kiln
