#include "graph/onnx/node_order.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <unordered_map>

namespace kiln {
namespace {

/// Null for a value that no node produces: an input, an initializer or a capture.
using Producers = std::unordered_map<std::string_view, const ModelNode*>;

InputError broken_graph(const std::string& cause) { return {cause, "the graph is invalid: export the model again"}; }

Producers find_producers(const ModelGraph& graph) {
  Producers producers;
  const auto add = [&](std::string_view value, const ModelNode* node) {
    if (!producers.emplace(value, node).second) throw broken_graph(fmt::format("'{}' is defined twice", value));
  };
  for (const std::string& input : graph.inputs) add(input, nullptr);
  for (const std::string& capture : graph.captures) add(capture, nullptr);
  for (const auto& [name, elements] : graph.initializers) add(name, nullptr);
  for (const ModelNode& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (!output.empty()) add(output, &node);
    }
  }
  return producers;
}

/// `roots` and what they depend on, producers first. The stack is explicit because a graph can be very deep.
std::vector<const ModelNode*> depth_first(const std::vector<const ModelNode*>& roots, const Producers& producers) {
  struct Visit {
    const ModelNode* node;
    std::vector<std::string_view> inputs;
    size_t next_input = 0;
  };
  std::vector<Visit> stack;
  std::unordered_map<const ModelNode*, bool> is_finished;
  const auto enter = [&](const ModelNode* node) {
    if (!node) return;
    const auto [entry, is_new] = is_finished.emplace(node, false);
    if (is_new) stack.push_back({node, names_read_by(*node)});
    if (!is_new && !entry->second) {
      throw broken_graph(fmt::format("node '{}' ({}) is part of a cycle", node->name, node->op_type));
    }
  };

  std::vector<const ModelNode*> order;
  for (const ModelNode* root : roots) {
    enter(root);
    while (!stack.empty()) {
      const ModelNode& node = *stack.back().node;
      if (stack.back().next_input == stack.back().inputs.size()) {
        is_finished[&node] = true;
        order.push_back(&node);
        stack.pop_back();
      } else {
        const std::string_view input = stack.back().inputs[stack.back().next_input++];
        if (!producers.contains(input)) {
          throw broken_graph(
              fmt::format("node '{}' ({}) reads '{}', which nothing defines", node.name, node.op_type, input));
        }
        enter(producers.at(input));
      }
    }
  }
  return order;
}

}  // namespace

std::vector<std::string_view> names_read_by(const ModelNode& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  for (const ModelGraph& graph : node.graphs) names.insert(names.end(), graph.captures.begin(), graph.captures.end());
  std::erase(names, "");
  return names;
}

std::vector<const ModelNode*> needed_nodes(const ModelGraph& graph) {
  if (graph.outputs.empty()) throw broken_graph("the model has no outputs");
  const Producers producers = find_producers(graph);
  std::vector<const ModelNode*> last;
  for (const std::string& output : graph.outputs) {
    if (output.empty()) throw broken_graph("an output has no name");
    if (!producers.contains(output)) throw broken_graph(fmt::format("nothing defines the output '{}'", output));
    last.push_back(producers.at(output));
  }
  // The first walk finds the nodes. The second keeps the exporter's order, which tends to keep few values alive.
  std::vector<const ModelNode*> needed = depth_first(last, producers);
  std::ranges::sort(needed);
  return depth_first(needed, producers);
}

std::vector<std::string> undefined_names(const ModelGraph& graph) {
  Producers known = find_producers(graph);
  std::vector<std::string> names;
  const auto note = [&](std::string_view name) {
    if (known.emplace(name, nullptr).second) names.emplace_back(name);
  };
  for (const ModelNode& node : graph.nodes) std::ranges::for_each(names_read_by(node), note);
  std::ranges::for_each(graph.outputs, note);
  return names;
}

}  // namespace kiln
