#include "graph/onnx/walk.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string_view>

#include "graph/onnx/conditional.h"
#include "graph/onnx/loop.h"
#include "graph/onnx/node_order.h"
#include "ops/operator_table.h"
#include "ops/operators/checks.h"

namespace kiln {
namespace {

using Nodes = std::vector<const ModelNode*>;
using ControlFlow = std::vector<Tensor> (*)(Walk&, const ModelNode&);

/// Null unless the operator is one of those that hold graphs, which `ops` cannot see.
ControlFlow find_control_flow(std::string_view op_type) {
  if (op_type == "If") return define_if;
  return op_type == "Loop" ? define_loop : nullptr;
}

}  // namespace

void refuse_unsupported_operators(const Nodes& nodes) {
  std::map<std::string_view, Nodes> unsupported;
  for (const ModelNode* node : nodes) {
    if (!find_operator(node->op_type) && !find_control_flow(node->op_type)) unsupported[node->op_type].push_back(node);
  }
  if (unsupported.empty()) return;
  std::string cause = unsupported.size() == 1 ? "an operator is not supported:"
                                              : fmt::format("{} operators are not supported:", unsupported.size());
  for (const auto& [op_type, uses] : unsupported) {
    const std::string count = uses.size() == 1 ? "1 node," : fmt::format("{} nodes, such as", uses.size());
    cause += fmt::format("\n    {} ({} '{}')", op_type, count, uses.front()->name);
  }
  throw InputError(cause, "export the model without these nodes; docs/operators.md lists what is supported");
}

Walk::Walk(Context context, const ModelGraph& graph, Outside outside, Expr guard)
    : context_(std::move(context)), graph_(graph), outside_(std::move(outside)), guard_(std::move(guard)) {}

std::vector<Tensor> Walk::run() {
  const Nodes nodes = needed_nodes(graph_);
  refuse_unsupported_operators(nodes);
  for (const ModelNode* node : nodes) {
    try {
      const ControlFlow control_flow = find_control_flow(node->op_type);
      const std::vector<Tensor> results = control_flow ? control_flow(*this, *node) : define_operator(*node);
      for (size_t position = 0; position < std::min(results.size(), node->outputs.size()); ++position) {
        if (!node->outputs[position].empty()) values_[node->outputs[position]] = results[position];
      }
    } catch (const InputError& error) {
      throw error.within(fmt::format("node '{}' ({}, opset {})", node->name, node->op_type, context_.opset));
    }
  }
  std::vector<Tensor> outputs;
  outputs.reserve(graph_.outputs.size());
  for (const std::string& output : graph_.outputs) outputs.push_back(value(output));
  return outputs;
}

Tensor Walk::value(const std::string& name) {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  // An initializer joins the graph when it is first used.
  const auto initializer = graph_.initializers.find(name);
  if (initializer == graph_.initializers.end()) return outside_(name);
  if (const auto* error = std::get_if<InputError>(&initializer->second)) {
    throw error->within(fmt::format("initializer '{}'", name));
  }
  return values_[name] = context_.builder->add_constant(std::get<Array>(initializer->second));
}

std::vector<Tensor> Walk::define_operator(const ModelNode& node) try {
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string& input : node.inputs) inputs.push_back(input.empty() ? Tensor() : value(input));
  std::vector<bool> outputs;
  outputs.reserve(node.outputs.size());
  for (const std::string& output : node.outputs) outputs.push_back(!output.empty());
  Call call(context_.opset, std::move(inputs), node.attributes, std::move(outputs), *context_.builder);
  return context_.builder->add(define(*find_operator(node.op_type), std::move(call)), {node.name, node.op_type},
                               guard_);
} catch (const ValueNeeded& need) {
  const std::string what = fmt::format("the value of '{}'", node.inputs[need.input]);
  context_.fix_inputs_behind(what, value(node.inputs[need.input]));
  throw InputError(what + " is needed at compile time, but is known only in a run", "make it a constant of the model");
} catch (const ExtentNeeded& need) {
  for (const Expr& read : loads_in({need.extent})) {
    if (context_.builder->source(read.tensor()) < Source::data)
      context_.fix_inputs_behind("a dimension", read.tensor());
  }
  throw;
}

}  // namespace kiln
