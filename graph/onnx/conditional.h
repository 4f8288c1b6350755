#pragma once

#include <string_view>
#include <vector>

#include "graph/onnx/walk.h"

namespace kiln {

/// The element of a tensor that must be one of `type`. `what` is for the error, as in "the condition".
Expr only_element(const GraphBuilder& builder, const Tensor& tensor, Type type, std::string_view what);

/// ONNX's If. A known condition leaves only its branch. Where both branches are cheap, both are computed, with their
/// requirements guarded, and the results are selected, so that a GPU need not go back to the host for the condition.
/// Otherwise each is the body of a `branch` control.
///
///   if n == 0: y = [] else: y = x[0..m]    =>    y[i] = x[i] for i below select(n == 0, 0, m)
std::vector<Tensor> define_if(Walk& walk, const ModelNode& node);

}  // namespace kiln
