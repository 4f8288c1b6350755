#include "graph/onnx/chosen_outputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string_view>

namespace kiln {
namespace {

std::vector<std::string> value_names(const ModelGraph& graph) {
  std::vector<std::string> names = graph.inputs;
  for (const ModelNode& node : graph.nodes) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::erase(names, "");
  return names;
}

/// The longest run of characters that the two have in common.
size_t likeness(std::string_view name, std::string_view other) {
  size_t longest = 0;
  for (size_t start = 0; start + longest < name.size(); ++start) {
    while (start + longest < name.size() && other.find(name.substr(start, longest + 1)) != std::string_view::npos) {
      ++longest;
    }
  }
  return longest;
}

InputError unknown_output(const ModelGraph& graph, const std::string& name) {
  const std::string cause = fmt::format("--outputs names '{}', which is not a value of the model's main graph", name);
  if (const auto node = std::ranges::find(graph.nodes, name, &ModelNode::name); node != graph.nodes.end()) {
    return {cause, fmt::format("it is a node, which gives '{}'", fmt::join(node->outputs, "', '"))};
  }
  constexpr size_t most_suggestions = 3;
  std::vector<std::string> names = value_names(graph);
  std::ranges::stable_sort(names, std::greater(), [&](const std::string& other) { return likeness(name, other); });
  names.resize(std::min(names.size(), most_suggestions));
  return {cause, fmt::format("the most similar are '{}'; the model's own outputs are '{}'", fmt::join(names, "', '"),
                             fmt::join(graph.outputs, "', '"))};
}

}  // namespace

void choose_outputs(ModelGraph& graph, const std::vector<std::string>& names) {
  if (names.empty()) return;
  const std::vector<std::string> known = value_names(graph);
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) == 0 && !graph.initializers.contains(name)) throw unknown_output(graph, name);
  }
  graph.outputs = names;
}

}  // namespace kiln
