#include "graph/onnx/import.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "graph/builder.h"
#include "graph/limits.h"
#include "graph/onnx/chosen_outputs.h"
#include "graph/onnx/four_bits.h"
#include "graph/onnx/input_binding.h"
#include "graph/onnx/model.h"
#include "graph/onnx/node_order.h"
#include "graph/onnx/unused_ranks.h"
#include "graph/onnx/walk.h"

namespace kiln {
namespace {

/// One attempt to define the model, with the samples of the `frozen` inputs taken as constants.
class Attempt {
 public:
  Attempt(const std::vector<BoundInput>& inputs, std::set<std::string>& frozen, bool drops_frozen)
      : inputs_(inputs), frozen_(frozen) {
    for (const BoundInput& input : inputs_) add_input(input, drops_frozen);
    for (const Expr& extent : loads_in(dimensions_)) builder_.add_input(extent.tensor().name(), extent.tensor());
  }

  /// Nothing if it had to freeze more inputs, in which case another attempt will get further.
  std::optional<Graph> run(const Model& model, LoopForm loop_form) && try {
    const auto fix = [this](const std::string& what, const Tensor& value) { freeze_inputs_behind(what, value); };
    const auto input = [this](const std::string& name) { return values_.at(name); };
    Sequences sequences;
    Walk walk({&builder_, model.opset, fix, &model.functions, &sequences, loop_form}, model.graph, input);
    const std::vector<Tensor> outputs = walk.run();
    walk.refuse_sequences(model.graph, outputs);
    for (size_t k = 0; k < outputs.size(); ++k) builder_.add_output(model.graph.outputs[k], outputs[k]);
    Graph graph = std::move(builder_).finish();
    check_memory_of_run(graph);
    for (Port& port : graph.inputs) port.name = model.spellings.original(port.name);
    for (Port& port : graph.outputs) port.name = model.spellings.original(port.name);
    return graph;
  } catch (const InputsFrozen&) {
    return std::nullopt;
  }

 private:
  struct InputsFrozen : std::exception {};

  void add_input(const BoundInput& input, bool drops_frozen) {
    Tensor& value = values_[input.name];
    const Tensor given = placeholder("input", input.type, input.shape);
    const Source setting = input.sample ? Source::given_settings : Source::settings;
    const Source source = given.element_capacity() <= most_listed_elements ? setting : Source::data;
    const bool is_frozen = frozen_.contains(input.name);
    if (input.constant) {
      value = builder_.add_constant(*input.constant);
    } else if (!is_frozen || !drops_frozen) {
      value = builder_.add_input(input.name, given, source);
      dimensions_.insert(dimensions_.end(), input.shape.begin(), input.shape.end());
    }
    if (is_frozen) value = builder_.add_constant(*input.sample);
  }

  void freeze_inputs_behind(const std::string& what, const Tensor& value) {
    const std::vector<Tensor> sources = builder_.inputs_behind(value);
    if (sources.empty()) return;
    if (std::ranges::any_of(sources, &Tensor::is_extent)) {
      throw InputError(fmt::format("{} is needed at compile time, but it follows from a range in --shape", what),
                       "give that dimension of the input one size");
    }
    std::vector<std::string> missing;
    std::vector<std::string> options;
    for (const BoundInput& input : inputs_) {
      if (std::ranges::count(sources, values_.at(input.name)) == 0) continue;
      if (input.sample) {
        frozen_.insert(input.name);
      } else {
        missing.push_back(fmt::format("'{}'", input.name));
        options.push_back(fmt::format("--const {}=FILE", name_in_command(input.name)));
      }
    }
    if (missing.empty()) throw InputsFrozen();
    throw InputError(fmt::format("{} is needed at compile time, but it comes from the model's input {}", what,
                                 fmt::join(missing, " and ")),
                     fmt::format("fix it with {}", fmt::join(options, " ")));
  }

  const std::vector<BoundInput>& inputs_;
  std::set<std::string>& frozen_;
  GraphBuilder builder_;
  std::unordered_map<std::string, Tensor> values_;
  Shape dimensions_;  ///< Of the graph's inputs.
};

void for_each_top_graph(Model& model, void (*change)(ModelGraph&)) {
  change(model.graph);
  for (auto& [name, function] : model.functions) change(function.body);
}

ImportOptions with_names_spelt_out(const ImportOptions& given) {
  ImportOptions options{.drops_frozen_inputs = given.drops_frozen_inputs, .note = given.note};
  for (const auto& [name, shape] : given.shapes) options.shapes.emplace(spelt_out(name), shape);
  for (const auto& [name, shape] : given.least_shapes) options.least_shapes.emplace(spelt_out(name), shape);
  for (const auto& [name, value] : given.constants) options.constants.emplace(spelt_out(name), value);
  for (const auto& [name, value] : given.samples) options.samples.push_back({spelt_out(name), value});
  for (const std::string& name : given.outputs) options.outputs.push_back(spelt_out(name));
  return options;
}

/// Older exporters list weights among the inputs, so that a caller can replace them.
void replace_weights(ModelGraph& graph, ImportOptions& options) {
  for (const GivenInput& sample : options.samples) {
    if (sample.name.empty() || !graph.initializers.contains(sample.name)) continue;
    throw InputError(fmt::format("'{}' has a value in the model, so it is compiled in", sample.name),
                     fmt::format("replace it with --const {}=FILE", name_in_command(sample.name)));
  }
  for (auto& [name, stored] : graph.initializers) {
    const auto given = options.constants.extract(name);
    if (!given) continue;
    const Array* weights = std::get_if<Array>(&stored);
    if (weights != nullptr &&
        (weights->type() != given.mapped().type() || weights->shape() != given.mapped().shape())) {
      throw InputError(fmt::format("--const gives '{}' another type or shape than the model does", name),
                       fmt::format("give {}{}", to_string(weights->type()), to_string(weights->shape())));
    }
    stored = given.mapped();
  }
}

}  // namespace

Graph import_onnx(const std::filesystem::path& path, const ImportOptions& options, LoopForm loop_form) try {
  ImportOptions spelt = with_names_spelt_out(options);
  Model model = read_model(path);
  replace_weights(model.graph, spelt);
  choose_outputs(model.graph, spelt.outputs);
  // Before the inputs, whose shapes it would be futile to fix for a model that cannot compile.
  refuse_unsupported_operators(needed_nodes(model.graph), model.functions);
  for_each_top_graph(model, settle_four_bit_tensors);
  for_each_top_graph(model, note_unused_ranks);
  const std::vector<BoundInput> inputs = bind_inputs(model.inputs, spelt);
  std::set<std::string> frozen;
  std::optional<Graph> graph;
  while (!graph) graph = Attempt(inputs, frozen, options.drops_frozen_inputs).run(model, loop_form);
  if (options.drops_frozen_inputs && options.note) {
    for (const std::string& name : frozen) {
      options.note(
          fmt::format("the values of '{}' decide a shape, so they are compiled in and the module lacks that input",
                      model.spellings.original(name)));
    }
  }
  return *std::move(graph);
} catch (const InputError& error) {
  throw error.within(path.string());
}

std::vector<DeclaredNode> declared_nodes(const std::filesystem::path& path,
                                         const std::vector<std::string>& outputs) try {
  Model model = read_model(path);
  choose_outputs(model.graph, with_names_spelt_out({.outputs = outputs}).outputs);
  std::vector<DeclaredNode> nodes;
  for (const ModelNode* node : needed_nodes(model.graph)) {
    DeclaredNode& declared = nodes.emplace_back(DeclaredNode{{node->name, node->op_type}});
    for (const std::string_view name : names_read_by(*node))
      declared.inputs.push_back(model.spellings.original(std::string(name)));
    for (const std::string& name : node->outputs) declared.outputs.push_back(model.spellings.original(name));
  }
  return nodes;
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
