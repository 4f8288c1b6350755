#include "graph/passes/name_extents.h"

#include <algorithm>

#include "ops/extents.h"

namespace kiln {

void ExtentNames::note(const Node& node) {
  if (node.value.is_extent() && node.definition.is_map())
    names_.try_emplace(node.definition.stage().value, node.value[{}]);
}

Expr ExtentNames::name(const Expr& value, int64_t capacity, const std::vector<Origin>& origins,
                       std::vector<Node>& nodes) {
  if (value.as_integer() || value.op() == Op::load) return value;
  if (!names_.contains(value)) {
    nodes.push_back(make_node(named_extent(value, capacity).tensor(), origins));
    note(nodes.back());
  }
  return names_.at(value);
}

void name_output_extents(Graph& graph) {
  ExtentNames names;
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    const auto output = std::ranges::find(graph.outputs, node.value, &Port::value);
    if (output != graph.outputs.end()) {
      Shape shape = node.value.shape();
      for (Expr& extent : shape) extent = names.name(extent, extent.range().max, {}, nodes);
      if (shape != node.value.shape()) {
        node = make_node(make_tensor(node.definition.name(), shape, node.definition.stage()), node.origins);
        output->value = node.value;
      }
    }
    names.note(node);
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace kiln
