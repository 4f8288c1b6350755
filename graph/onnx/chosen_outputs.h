#pragma once

#include <string>
#include <vector>

#include "graph/onnx/model.h"

namespace kiln {

/// Makes `names` the graph's outputs, unless there are none. For an unknown name, the error lists similar ones.
void choose_outputs(ModelGraph& graph, const std::vector<std::string>& names);

}  // namespace kiln
