#include "graph/onnx/walk.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <string_view>
#include <utility>

#include "graph/control/add_loop.h"
#include "graph/onnx/conditional.h"
#include "graph/onnx/loop.h"
#include "graph/onnx/node_order.h"
#include "graph/onnx/scan.h"
#include "ops/old_opsets.h"
#include "ops/operator_table.h"
#include "ops/operators/checks.h"

namespace kiln {
namespace {

using Nodes = std::vector<const ModelNode*>;

/// Null unless the operator is one of those that hold graphs or sequences, which `ops` cannot see.
NodeDefiner find_definer(std::string_view op_type) {
  if (op_type == "If") return define_if;
  if (op_type == "Scan") return define_scan;
  return op_type == "Loop" ? define_loop : find_sequence_operator(op_type);
}

std::vector<Tensor> add_recurrence(GraphBuilder& builder, const Recurrence& recurrence, const Origin& origin,
                                   const Expr& guard) {
  std::vector<Tensor> values = builder.add(recurrence.start, origin, guard);
  const auto body = [&](const Tensor& number, const std::vector<Tensor>& state, const Expr& is_in_trip) {
    std::ranges::copy(state, values.begin());
    return Trip{.results = builder.add(recurrence.step(number[{}], values), origin, is_in_trip)};
  };
  const auto state_end = values.begin() + static_cast<ptrdiff_t>(recurrence.state_count);
  return add_loop(builder,
                  {.origin = origin, .limit = recurrence.trips, .initial = {values.begin(), state_end}, .body = body});
}

}  // namespace

void refuse_unsupported_operators(const Nodes& nodes, const ModelFunctions& functions) {
  std::map<std::string_view, Nodes> unsupported;
  for (const ModelNode* node : nodes) {
    if (!find_operator(node->op_type) && !find_definer(node->op_type) && !functions.contains(node->op_type))
      unsupported[node->op_type].push_back(node);
  }
  if (unsupported.empty()) return;
  std::string cause = unsupported.size() == 1 ? "an operator is not supported:"
                                              : fmt::format("{} operators are not supported:", unsupported.size());
  for (const auto& [op_type, uses] : unsupported) {
    const std::string count = uses.size() == 1 ? "1 node," : fmt::format("{} nodes, such as", uses.size());
    cause += fmt::format("\n    {} ({} '{}')", op_type, count, uses.front()->name);
  }
  if (cause.find("com.microsoft.nchwc.") != std::string::npos) {
    throw InputError(cause,
                     "ONNX Runtime wrote these for one CPU's vector width; use the original model, or save it at the "
                     "level ORT_ENABLE_EXTENDED");
  }
  throw InputError(cause, "export the model without these nodes; docs/operators.md lists what is supported");
}

Walk::Walk(Context context, const ModelGraph& graph, Outside outside, Expr guard)
    : context_(std::move(context)), graph_(graph), outside_(std::move(outside)), guard_(std::move(guard)) {}

std::vector<Tensor> Walk::run() {
  const Nodes nodes = needed_nodes(graph_);
  refuse_unsupported_operators(nodes, *context_.functions);
  for (const ModelNode* node : nodes) {
    try {
      context_.builder->count_definition();
      const std::vector<Tensor> results = context_.arguments ? define_node(resolved(*node)) : define_node(*node);
      for (size_t position = 0; position < std::min(results.size(), node->outputs.size()); ++position) {
        if (!node->outputs[position].empty()) values_[node->outputs[position]] = results[position];
      }
    } catch (const InputError& error) {
      throw error.within(fmt::format("node '{}' ({}, opset {})", node->name, node->op_type, context_.opset));
    }
  }
  std::vector<Tensor> outputs;
  outputs.reserve(graph_.outputs.size());
  for (const std::string& output : graph_.outputs) {
    outputs.push_back(value_or_sequence(output));
    expect(outputs.back().defined(), "the output '{}' is an input that was left out", output);
  }
  return outputs;
}

std::vector<Tensor> Walk::define_nested(const ModelGraph& graph, const std::vector<Tensor>& inputs, const Expr& guard) {
  std::vector<Tensor> outputs = run_nested(graph, inputs, guard);
  refuse_sequences(graph, outputs);
  return outputs;
}

std::vector<Tensor> Walk::define_in_place(const ModelGraph& graph, const std::vector<Tensor>& inputs) {
  return run_nested(graph, inputs, guard_);
}

void Walk::refuse_sequences(const ModelGraph& graph, const std::vector<Tensor>& outputs) const {
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (context_.sequences->find(outputs[k]) == nullptr) continue;
    throw InputError(fmt::format("the output '{}' is a sequence that would have to exist in a run", graph.outputs[k]),
                     "export the model with tensors in its place, such as from ConcatFromSequence");
  }
}

std::vector<Tensor> Walk::run_nested(const ModelGraph& graph, const std::vector<Tensor>& inputs, const Expr& guard) {
  const auto outside = [&](const std::string& name) {
    const auto input = std::ranges::find(graph.inputs, name);
    return input == graph.inputs.end() ? value_or_sequence(name) : inputs[input - graph.inputs.begin()];
  };
  return Walk(context_, graph, outside, guard).run();
}

Tensor Walk::value(const std::string& name) {
  Tensor found = value_or_sequence(name);
  expect(context_.sequences->find(found) == nullptr, "'{}' is a sequence, but must be a tensor", name);
  return found;
}

Tensor Walk::value_or_sequence(const std::string& name) {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  // An initializer joins the graph when it is first used.
  const auto initializer = graph_.initializers.find(name);
  if (initializer == graph_.initializers.end()) return outside_(name);
  if (const auto* error = std::get_if<InputError>(&initializer->second)) {
    throw error->within(fmt::format("initializer '{}'", name));
  }
  return values_[name] = context_.builder->add_constant(std::get<Array>(initializer->second));
}

ModelNode Walk::resolved(ModelNode node) {
  for (const auto& [name, reference] : std::exchange(node.references, {})) {
    if (const auto given = context_.arguments->find(reference); given != context_.arguments->end())
      node.attributes.emplace(name, given->second);
  }
  for (std::string& input : node.inputs) {
    if (!input.empty() && !value_or_sequence(input).defined()) input.clear();
  }
  return node;
}

std::vector<Tensor> Walk::define_node(const ModelNode& node) try {
  expect(node.references.empty(), "an attribute refers to a function's, but the node is in no function");
  if (const auto function = context_.functions->find(node.op_type); function != context_.functions->end())
    return define_function(node, function->second);
  if (node.op_type == "Identity" && node.inputs.size() == 1 && !node.inputs[0].empty()) {
    if (Tensor same = value_or_sequence(node.inputs[0]); context_.sequences->find(same) != nullptr) return {same};
  }
  const NodeDefiner definer = find_definer(node.op_type);
  return definer ? definer(*this, node) : define_operator(node);
} catch (const ExtentNeeded& need) {
  for (const Expr& read : loads_in({need.extent})) {
    if (context_.builder->source(read.tensor()) < Source::data)
      context_.fix_inputs_behind("a dimension", read.tensor());
  }
  throw;
}

std::vector<Tensor> Walk::define_function(const ModelNode& node, const ModelFunction& function) {
  const ModelGraph& body = function.body;
  expect(node.inputs.size() <= body.inputs.size() && node.outputs.size() <= body.outputs.size(),
         "the function has only {} inputs and {} outputs", body.inputs.size(), body.outputs.size());
  Attributes arguments = node.attributes;
  for (const auto& [name, given] : arguments) {
    expect(function.defaults.contains(name) || std::ranges::count(function.attribute_names, name) > 0,
           "the function has no attribute '{}'", name);
  }
  arguments.insert(function.defaults.begin(), function.defaults.end());
  std::vector<Tensor> inputs = transformed(
      node.inputs, [&](const std::string& name) { return name.empty() ? Tensor() : value_or_sequence(name); });
  inputs.resize(body.inputs.size());

  Context context = context_;
  context.opset = function.opset;
  context.arguments = &arguments;
  const auto input = [&](const std::string& name) {
    return inputs.at(std::ranges::find(body.inputs, name) - body.inputs.begin());
  };
  return Walk(std::move(context), body, input, guard_).run();
}

std::vector<Tensor> Walk::define_operator(const ModelNode& node) try {
  const auto inputs =
      transformed(node.inputs, [&](const std::string& input) { return input.empty() ? Tensor() : value(input); });
  return apply(node, {node.name, node.op_type}, context_.opset, inputs);
} catch (const ValueNeeded& need) {
  demand_constant(node.inputs[need.input]);
}

std::vector<Tensor> Walk::use(const ModelNode& node, std::string_view op_type, const std::vector<Tensor>& inputs,
                              const Attributes& attributes, size_t outputs) {
  context_.builder->count_definition();
  const ModelNode part{.op_type = std::string(op_type),
                       .outputs = std::vector(outputs, std::string("result")),
                       .attributes = attributes};
  return apply(part, {node.name, node.op_type}, newest_opset, inputs);
}

std::vector<Tensor> Walk::apply(const ModelNode& node, const Origin& origin, int64_t opset,
                                const std::vector<Tensor>& declared) {
  GraphBuilder& builder = *context_.builder;
  constexpr auto layer_types = std::to_array<std::string_view>({"Conv", "ConvTranspose", "Gemm", "MatMul"});
  const auto is_half = [](const Tensor& input) { return input.defined() && input.type() == float16; };
  std::vector<Tensor> inputs = declared;
  for (Tensor& input : inputs) {
    if (is_half(input)) input = builder.widened(input, origin.name);
  }
  Attributes attributes = node.attributes;
  if (opset < first_modern_opset) modernize(node.op_type, opset, inputs, attributes, builder);
  auto outputs = transformed(node.outputs, [](const std::string& output) { return !output.empty(); });
  Call call(std::max(opset, first_modern_opset), inputs, std::move(attributes), std::move(outputs), builder,
            [&](const Recurrence& recurrence) { return add_recurrence(builder, recurrence, origin, guard_); });
  for (size_t position = 0; position < declared.size(); ++position) {
    if (is_half(declared[position])) call.note_half(position);
  }

  const Definition definition = define(*find_operator(node.op_type), std::move(call));
  if (definition.half_outputs > 0 && std::ranges::count(layer_types, node.op_type) > 0) builder.note_half_layer();
  std::vector<Tensor> results = builder.add(definition, origin, guard_);
  for (Tensor& result : results | std::views::take(std::min(definition.half_outputs, results.size()))) {
    if (result.type() == float32) result = builder.narrowed(result, origin.name);
  }
  return results;
}

void Walk::demand_constant(const std::string& name) {
  const std::string what = fmt::format("the value of '{}'", name);
  context_.fix_inputs_behind(what, value(name));
  if (context_.builder->source(value(name)) == Source::constants) {
    throw InputError(what + " is needed at compile time, but a loop or the limit on folding leaves it to a run",
                     "store it in the model as an initializer");
  }
  throw InputError(what + " is needed at compile time, but is known only in a run", "make it a constant of the model");
}

}  // namespace kiln
