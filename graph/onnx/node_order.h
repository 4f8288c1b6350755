#pragma once

#include <string>
#include <vector>

#include "graph/onnx/model.h"

namespace kiln {

/// A node also reads what its graphs capture.
std::vector<std::string_view> names_read_by(const ModelNode& node);

/// The nodes that the outputs need, producers first, and otherwise in the file's order.
/// Throws `InputError` on a cycle, and on a value that is defined twice or never.
std::vector<const ModelNode*> needed_nodes(const ModelGraph& graph);

/// The names that the graph and those nested in it use but do not define, in order of first use.
std::vector<std::string> undefined_names(const ModelGraph& graph);

}  // namespace kiln
