#include "graph/onnx/exporter_habits.h"

namespace kiln {
namespace {

void align_corners_as_pytorch(ModelGraph& graph) {
  for (ModelNode& node : graph.nodes) {
    for (ModelGraph& nested : node.graphs) align_corners_as_pytorch(nested);
    const auto found = node.attributes.find("coordinate_transformation_mode");
    if (node.op_type != "Resize" || found == node.attributes.end()) continue;
    auto* mode = std::get_if<std::string>(&found->second);
    if (mode != nullptr && *mode == "align_corners") *mode = "pytorch_align_corners";
  }
}

}  // namespace

void settle_exporter_habits(Model& model, std::string_view producer) {
  if (producer != "pytorch") return;
  align_corners_as_pytorch(model.graph);
  for (auto& [name, function] : model.functions) align_corners_as_pytorch(function.body);
}

}  // namespace kiln
