#include "graph/onnx/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "graph/builder.h"
#include "graph/onnx/chosen_outputs.h"
#include "graph/onnx/input_binding.h"
#include "graph/onnx/model.h"
#include "graph/onnx/node_order.h"
#include "graph/onnx/walk.h"

namespace kiln {
namespace {

/// One attempt to define the model, with the samples of the `frozen` inputs taken as constants.
class Attempt {
 public:
  Attempt(const std::vector<BoundInput>& inputs, std::set<std::string>& frozen) : inputs_(inputs), frozen_(frozen) {
    for (const BoundInput& input : inputs_) add_input(input);
  }

  /// Nothing if it had to freeze more inputs, in which case another attempt will get further.
  std::optional<Graph> run(const Model& model) && try {
    const auto fix = [this](const std::string& what, const Tensor& value) { freeze_inputs_behind(what, value); };
    const auto input = [this](const std::string& name) { return values_.at(name); };
    const std::vector<Tensor> outputs = Walk({&builder_, model.opset, fix}, model.graph, input).run();
    for (size_t k = 0; k < outputs.size(); ++k) builder_.add_output(model.graph.outputs[k], outputs[k]);
    return std::move(builder_).finish();
  } catch (const InputsFrozen&) {
    return std::nullopt;
  }

 private:
  struct InputsFrozen : std::exception {};

  void add_input(const BoundInput& input) {
    Tensor& value = values_[input.name];
    const Tensor given = placeholder("input", input.type, to_shape(input.shape));
    const Source setting = input.sample ? Source::given_settings : Source::settings;
    const Source source = given.element_capacity() <= most_listed_elements ? setting : Source::data;
    value = input.constant ? builder_.add_constant(*input.constant) : builder_.add_input(input.name, given, source);
    if (frozen_.contains(input.name)) value = builder_.add_constant(*input.sample);
  }

  void freeze_inputs_behind(const std::string& what, const Tensor& value) {
    const std::vector<Tensor> sources = builder_.inputs_behind(value);
    if (sources.empty()) return;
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
    if (missing.empty()) throw InputsFrozen();
    throw InputError(fmt::format("{} is needed at compile time, but it comes from the model's input {}", what,
                                 fmt::join(missing, " and ")),
                     fmt::format("fix it with {}", fmt::join(options, " ")));
  }

  const std::vector<BoundInput>& inputs_;
  std::set<std::string>& frozen_;
  GraphBuilder builder_;
  std::unordered_map<std::string, Tensor> values_;
};

}  // namespace

Graph import_onnx(const std::filesystem::path& path, const ImportOptions& options) try {
  Model model = read_model(path);
  choose_outputs(model.graph, options.outputs);
  // Before the inputs, whose shapes it would be futile to fix for a model that cannot compile.
  refuse_unsupported_operators(needed_nodes(model.graph));
  const std::vector<BoundInput> inputs = bind_inputs(model.inputs, options);
  std::set<std::string> frozen;
  while (true) {
    if (std::optional<Graph> graph = Attempt(inputs, frozen).run(model)) return *std::move(graph);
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
