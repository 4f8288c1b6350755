#include "graph/control/split_at_controls.h"

#include <algorithm>
#include <unordered_set>

#include "ir/traversal.h"

namespace kiln {
namespace {

using Values = std::unordered_set<Tensor>;

void add_results(Piece& piece, const Values& needed_later) {
  Graph& graph = piece.graph;
  for (const Node& node : graph.nodes) {
    if (needed_later.contains(node.value)) piece.results.push_back(node.value);
  }
  for (const Tensor& result : piece.results) {
    graph.nodes.push_back(copy_node(result, {}));
    graph.outputs.push_back({result.name(), graph.nodes.back().value});
  }
}

void add_inputs(Graph& piece, const Graph& whole) {
  Values known;
  const auto add = [&](const Tensor& value) {
    if (!known.insert(value).second) return;
    if (const auto constant = whole.constants.find(value); constant != whole.constants.end()) {
      piece.constants.insert(*constant);
      return;
    }
    const auto input = std::ranges::find(whole.inputs, value, &Port::value);
    piece.inputs.push_back({input != whole.inputs.end() ? input->name : value.name(), value});
  };
  for (const Node& node : piece.nodes) {
    for (const Tensor& input : inputs_of(node)) {
      // Its dimensions are its strides.
      for (const Expr& extent : loads_in(input.shape())) add(extent.tensor());
      add(input);
    }
    known.insert(node.value);
  }
  for (const Check& check : piece.checks) add(check.holds);
}

/// A piece begins and ends on the CPU, and passes over memory do not repay the trip to a GPU.
void keep_light_piece_on_cpu(Graph& piece) {
  const auto is_heavy = [](const Node& node) {
    return node.definition.is_routine() || (node.primitive && !is_join(node));
  };
  if (std::ranges::any_of(piece.nodes, is_heavy)) return;
  for (Node& node : piece.nodes) {
    for (Origin& origin : node.origins) origin.fallback = "too little work between branches or loops";
  }
}

}  // namespace

std::vector<Piece> split_at_controls(const Graph& graph) {
  std::vector<Control> bounds = {Control()};
  bounds.insert(bounds.end(), graph.controls.begin(), graph.controls.end());
  bounds.push_back({.nodes_before = graph.nodes.size(), .checks_before = graph.checks.size()});

  std::vector<Piece> pieces(bounds.size() - 1);
  pieces.back().graph.outputs = graph.outputs;
  Values needed_later;
  for (size_t position = pieces.size(); position-- > 0;) {
    const Control& first = bounds[position];
    const Control& end = bounds[position + 1];
    Graph& piece = pieces[position].graph;
    piece.nodes.assign(graph.nodes.data() + first.nodes_before, graph.nodes.data() + end.nodes_before);
    piece.checks.assign(graph.checks.data() + first.checks_before, graph.checks.data() + end.checks_before);
    needed_later.insert(end.operands.begin(), end.operands.end());
    add_results(pieces[position], needed_later);
    remove_dead_nodes(piece);
    add_inputs(piece, graph);
    keep_light_piece_on_cpu(piece);
    for (const Port& input : piece.inputs) needed_later.insert(input.value);
  }
  return pieces;
}

}  // namespace kiln
