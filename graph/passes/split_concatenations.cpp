#include "graph/passes/split_concatenations.h"

#include "graph/passes/name_extents.h"

namespace kiln {
namespace {

/// A run of `source` along one axis.
struct Slice {
  Tensor source;
  int64_t start = 0;
  Shape shape;
  std::vector<Origin> origins;
};

Slice as_slice(const Graph& graph, const Uses& uses, const Tensor& value, size_t along) {
  const auto producer = uses.producer(value);
  const Node* node = producer ? &graph.nodes[*producer] : nullptr;
  // A slice that must stay on the CPU would take the whole join there.
  if (node != nullptr && is_view(*node) && fallback_of(node->origins).empty()) {
    const Stage& stage = node->definition.stage();
    const Tensor source = stage.value.tensor();
    const auto start =
        source.rank() == value.rank() ? (index_of(stage.value)[along] - stage.axes[along]).as_integer() : std::nullopt;
    if (start) {
      Index shifted = stage.axes;
      shifted[along] = shifted[along] + *start;
      if (stage.value == source[shifted]) return {source, *start, value.shape(), node->origins};
    }
  }
  return {value, 0, value.shape(), {}};
}

std::vector<Slice> merged_slices(const Graph& graph, const Uses& uses, const std::vector<Tensor>& operands,
                                 size_t along) {
  std::vector<Slice> slices;
  for (const Tensor& operand : operands) {
    Slice next = as_slice(graph, uses, operand, along);
    if (slices.empty() || slices.back().source != next.source ||
        !(slices.back().shape[along] + slices.back().start).is(next.start)) {
      slices.push_back(std::move(next));
      continue;
    }
    slices.back().shape[along] = slices.back().shape[along] + next.shape[along];
    add_origins(slices.back().origins, next.origins);
  }
  return slices;
}

}  // namespace

void split_concatenations(Graph& graph) {
  const Uses uses(graph);
  ExtentNames names;
  std::vector<Node> nodes;
  for (Node node : graph.nodes) {
    names.note(node);
    if (node.primitive && is_join(node)) {
      const size_t along = std::get<Concatenation>(node.primitive->kind).axis;
      std::vector<Tensor> parts;
      for (Slice& slice : merged_slices(graph, uses, node.primitive->operands, along)) {
        // A start is named, or the last of a hundred parts would read a hundred extents.
        const Expr start = parts.empty() ? 0 : node.starts.back() + parts.back().extent(along);
        node.starts.push_back(names.name(start, node.origins, nodes));
        add_origins(slice.origins, node.origins);
        nodes.push_back(make_node(compute(
                                      slice.shape,
                                      [&](Index i) {
                                        i[along] = i[along] + slice.start;
                                        return slice.source[i];
                                      },
                                      "part"),
                                  slice.origins));
        parts.push_back(nodes.back().value);
      }
      node.primitive->operands = parts;
      node.definition = define(*node.primitive);
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
  remove_dead_nodes(graph);
}

}  // namespace kiln
