#pragma once

#include <vector>

#include "graph/onnx/walk.h"

namespace kiln {

/// The outputs of a Scan node, which is a loop over slices of some of its inputs.
std::vector<Tensor> define_scan(Walk& walk, const ModelNode& node);

}  // namespace kiln
