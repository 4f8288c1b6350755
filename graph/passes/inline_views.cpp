#include "graph/passes/inline_views.h"

#include <algorithm>
#include <unordered_set>

#include "ops/access_pattern.h"

namespace kiln {
namespace {

/// Whether a node only adjusts indices that it reads from one place, such as a routine's packed result.
bool is_cheap_index(const Node& node) {
  constexpr int64_t most_operations = 4;
  if (node.primitive || !node.definition.is_map() || node.value.type() != int64) return false;
  const std::vector<Expr> all = parts({node.definition.stage().value});
  const auto is_read = [](const Expr& part) { return part.op() == Op::load && !part.tensor().is_extent(); };
  const auto is_operation = [](const Expr& part) { return part.op() != Op::load && !part.operands().empty(); };
  return std::ranges::count_if(all, is_read) == 1 && std::ranges::count_if(all, is_operation) <= most_operations &&
         count_divisions(all) == 0;
}

/// Whether all of a node's elements are one constant.
bool is_fill(const Node& node) {
  return !node.primitive && node.definition.is_map() && node.definition.stage().value.op() == Op::constant;
}

}  // namespace

void inline_views(Graph& graph) {
  const std::unordered_set<Tensor> pinned = pinned_values(graph);
  std::unordered_map<Tensor, const Node*> views;
  TensorMap sources_of_copies;
  for (Node& node : graph.nodes) {
    replace_inputs(node, sources_of_copies);
    if (node.primitive) continue;
    std::vector<Origin> origins;
    node.definition = rewrite(node.definition, [&](const Expr& part) {
      const auto view = part.op() == Op::load ? views.find(part.tensor()) : views.end();
      if (view == views.end()) return part;
      add_origins(origins, view->second->origins);
      return inline_load(load(view->second->definition, index_of(part), predicate_of(part)));
    });
    add_origins(origins, node.origins);
    node.origins = std::move(origins);

    // Indices that do not simplify would nest deeper with every view in a chain. One reshape has a depth of 2.
    const bool is_shallow_view = is_view(node) && division_depth(node.definition.stage().value) <= 2;
    if (pinned.contains(node.value) || !(is_shallow_view || is_cheap_index(node) || is_fill(node))) continue;
    views.emplace(node.value, &node);
    if (is_copy(node.definition)) sources_of_copies.emplace(node.value, node.definition.stage().value.tensor());
  }
  remove_dead_nodes(graph);
}

}  // namespace kiln
