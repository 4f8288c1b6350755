#pragma once

#include <string_view>

#include "graph/onnx/model.h"

namespace kiln {

/// Where the standard can be read in two ways, states in the attributes what the exporter `producer` means.
void settle_exporter_habits(Model& model, std::string_view producer);

}  // namespace kiln
