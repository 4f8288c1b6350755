#include "graph/onnx/four_bits.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "graph/onnx/node_order.h"
#include "ops/operators/element_type.h"

namespace kiln {
namespace {

using TypeCodes = std::map<std::string, int64_t>;

constexpr auto movers =
    std::to_array<std::string_view>({"Flatten", "Gather", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"});

InputError misuse(const std::string& name, const std::string& reader) {
  return {fmt::format("'{}' has 4-bit elements, which {} cannot take", name, reader), "dequantise or cast it first"};
}

bool quantizes(const ModelNode& node) { return node.op_type == "QuantizeLinear"; }

/// 0 if there is none.
int64_t stated_type(const ModelNode& node) {
  const auto stated = node.attributes.find("output_dtype");
  const int64_t* code = stated == node.attributes.end() ? nullptr : std::get_if<int64_t>(&stated->second);
  return code != nullptr ? *code : 0;
}

/// Adds the node's result to `codes` if it has four bits.
void settle(ModelNode& node, TypeCodes& codes) {
  for (size_t position = 0; position < node.inputs.size(); ++position) {
    const auto code = codes.find(node.inputs[position]);
    if (code == codes.end() || node.op_type.ends_with("DequantizeLinear") || node.op_type == "Cast") continue;
    if (quantizes(node) && position == 2) {
      if (stated_type(node) == 0) node.attributes.insert_or_assign("output_dtype", code->second);
    } else if (position == 0 && std::ranges::count(movers, node.op_type) > 0 && !node.outputs.empty()) {
      codes[node.outputs[0]] = code->second;
    } else {
      throw misuse(code->first, fmt::format("node '{}' ({})", node.name, node.op_type));
    }
  }
  if (quantizes(node) && byte_type_for_four_bits(stated_type(node)) && !node.outputs.empty())
    codes[node.outputs[0]] = stated_type(node);
}

void settle(ModelGraph& graph, const TypeCodes& outer) {
  TypeCodes codes = graph.four_bit_values;
  for (const std::string& name : graph.captures) {
    if (const auto code = outer.find(name); code != outer.end()) codes.insert(*code);
  }
  if (codes.empty() &&
      std::ranges::none_of(graph.nodes, [](const ModelNode& node) { return quantizes(node) || !node.graphs.empty(); }))
    return;
  for (const ModelNode* needed : needed_nodes(graph)) {
    ModelNode& node = graph.nodes[needed - graph.nodes.data()];
    for (ModelGraph& nested : node.graphs) settle(nested, codes);
    settle(node, codes);
  }
  for (const std::string& output : graph.outputs) {
    if (codes.contains(output)) throw misuse(output, "a graph's output");
  }
}

}  // namespace

void settle_four_bit_tensors(ModelGraph& graph) { settle(graph, {}); }

}  // namespace kiln
