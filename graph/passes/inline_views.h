#pragma once

#include "graph/graph.h"

namespace kiln {

/// Makes the users of a view, such as a reshape, slice or transpose, read its source instead.
///
///   t[i, j] = x[j, i];  y[i, j] = t[i, j + 1] * 2    =>    y[i, j] = x[j + 1, i] * 2
///
/// Chains of views collapse into one, and inverse pairs into a copy, which is dropped. A primitive keeps the view
/// as its operand; `fuse` decides whether it is computed. Fills, and indices that take a step or two, are inlined too.
void inline_views(Graph& graph);

}  // namespace kiln
