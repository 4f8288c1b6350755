#pragma once

#include <vector>

#include "graph/onnx/walk.h"

namespace kiln {

/// ONNX's If. A known condition leaves only its branch. Otherwise both branches are computed, with their requirements
/// guarded, and the results are selected, so that a GPU need not go back to the host for the condition.
///
///   if n == 0: y = [] else: y = x[0..m]    =>    y[i] = x[i] for i below select(n == 0, 0, m)
std::vector<Tensor> define_if(Walk& walk, const ModelNode& node);

}  // namespace kiln
