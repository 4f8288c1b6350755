#include "graph/onnx/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "graph/builder.h"
#include "graph/onnx/input_binding.h"
#include "graph/onnx/model.h"
#include "graph/onnx/node_order.h"
#include "ops/operator_table.h"

namespace kiln {
namespace {

using Nodes = std::vector<const ModelNode*>;

/// Lists them all, so that the user learns in one attempt how far the model is from compiling.
void refuse_unsupported_operators(const Nodes& nodes) {
  std::map<std::string_view, Nodes> unsupported;
  for (const ModelNode* node : nodes) {
    if (!find_operator(node->op_type)) unsupported[node->op_type].push_back(node);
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

/// One attempt to define the nodes, with the samples of the `frozen` inputs taken as constants.
class Walk {
 public:
  Walk(const Model& model, const std::vector<BoundInput>& inputs, std::set<std::string>& frozen)
      : model_(model), inputs_(inputs), frozen_(frozen) {}

  /// Nothing if it had to freeze more inputs, in which case another walk will get further.
  std::optional<Graph> run(const Nodes& nodes) && {
    for (const BoundInput& input : inputs_) add_input(input);
    for (const ModelNode* node : nodes) {
      try {
        if (!add_node(*node)) return std::nullopt;
      } catch (const InputError& error) {
        throw error.within(fmt::format("node '{}' ({}, opset {})", node->name, node->op_type, model_.opset));
      }
    }
    for (const std::string& output : model_.outputs) builder_.add_output(output, value(output));
    return std::move(builder_).finish();
  }

 private:
  void add_input(const BoundInput& input) {
    Tensor& value = values_[input.name];
    const Tensor given = placeholder("input", input.type, to_shape(input.shape));
    const Source setting = input.sample ? Source::given_settings : Source::settings;
    const Source source = given.element_capacity() <= most_listed_elements ? setting : Source::data;
    value = input.constant ? builder_.add_constant(*input.constant) : builder_.add_input(input.name, given, source);
    if (frozen_.contains(input.name)) value = builder_.add_constant(*input.sample);
  }

  /// An initializer joins the graph when it is first used.
  Tensor value(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const auto& initializer = model_.initializers.at(name);
    if (const auto* error = std::get_if<InputError>(&initializer)) {
      throw error->within(fmt::format("initializer '{}'", name));
    }
    return values_[name] = builder_.add_constant(std::get<Array>(initializer));
  }

  Call call_for(const ModelNode& node) {
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& input : node.inputs) inputs.push_back(input.empty() ? Tensor() : value(input));
    std::vector<bool> outputs;
    outputs.reserve(node.outputs.size());
    for (const std::string& output : node.outputs) outputs.push_back(!output.empty());
    return {model_.opset, std::move(inputs), node.attributes, std::move(outputs), builder_};
  }

  bool add_node(const ModelNode& node) try {
    const Definition definition = define(*find_operator(node.op_type), call_for(node));
    const std::vector<Tensor> results = builder_.add(definition, {node.name, node.op_type});
    for (size_t position = 0; position < results.size(); ++position) {
      if (!node.outputs[position].empty()) values_[node.outputs[position]] = results[position];
    }
    return true;
  } catch (const ValueNeeded& need) {
    freeze_inputs_behind(node.inputs[need.input]);
    return false;
  }

  void freeze_inputs_behind(const std::string& name) {
    const std::vector<Tensor> sources = builder_.inputs_behind(value(name));
    ensure(!sources.empty(), "a value that depends on no input was not folded");
    std::vector<std::string> missing;
    std::vector<std::string> options;
    for (const BoundInput& input : inputs_) {
      if (std::ranges::count(sources, values_.at(input.name)) == 0) continue;
      if (input.sample) {
        frozen_.insert(input.name);
      } else {
        missing.push_back(fmt::format("'{}'", input.name));
        options.push_back(fmt::format("--const {}=FILE", input.name));
      }
    }
    if (missing.empty()) return;
    throw InputError(fmt::format("the value of '{}' is needed at compile time, but it comes from the model's input {}",
                                 name, fmt::join(missing, " and ")),
                     fmt::format("fix it with {}", fmt::join(options, " ")));
  }

  const Model& model_;
  const std::vector<BoundInput>& inputs_;
  std::set<std::string>& frozen_;
  GraphBuilder builder_;
  std::unordered_map<std::string, Tensor> values_;
};

}  // namespace

Graph import_onnx(const std::filesystem::path& path, const ImportOptions& options) try {
  const Model model = read_model(path);
  const Nodes nodes = needed_nodes(model);
  refuse_unsupported_operators(nodes);
  const std::vector<BoundInput> inputs = bind_inputs(model.inputs, options);
  std::set<std::string> frozen;
  while (true) {
    if (std::optional<Graph> graph = Walk(model, inputs, frozen).run(nodes)) return *std::move(graph);
  }
} catch (const InputError& error) {
  throw error.within(path.string());
}

std::vector<DeclaredInput> declared_inputs(const std::filesystem::path& path) try {
  std::vector<DeclaredInput> inputs;
  for (const ModelInput& input : read_model_inputs(path)) {
    inputs.push_back({input.name, input.type});
    if (!input.shape) continue;
    for (const auto& dimension : *input.shape) inputs.back().shape.push_back(dimension.extent.value_or(-1));
  }
  return inputs;
} catch (const InputError& error) {
  throw error.within(path.string());
}

}  // namespace kiln
