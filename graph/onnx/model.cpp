#include "graph/onnx/model.h"

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <memory>
#include <system_error>
#include <unordered_set>

#include "graph/onnx/exporter_habits.h"
#include "graph/onnx/external_files.h"
#include "graph/onnx/file_format.h"
#include "graph/onnx/limits.h"
#include "graph/onnx/newer_fields.h"
#include "graph/onnx/node_order.h"
#include "ops/operator_table.h"
#include "ops/operators/checks.h"
#include "ops/operators/element_type.h"

namespace kiln {
namespace {

onnx::ModelProto parse(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) throw InputError("this is a folder", "give the .onnx file");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError("cannot open it: " + std::generic_category().message(errno), "check the path");

  if (std::filesystem::is_regular_file(path, ignored)) {
    check_file_limits(file, std::filesystem::file_size(path, ignored));
    file.clear();
    file.seekg(0);
  }
  onnx::ModelProto model;
  if (model.ParseFromIstream(&file) && model.has_graph()) return model;
  std::string start(256, '\0');
  file.clear();
  file.seekg(0).read(start.data(), std::ssize(start));
  start.resize(file.gcount());
  throw not_a_model(start);
}

bool is_default(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

constexpr int node_overload_field = 8;
constexpr int function_overload_field = 13;

std::string full_name(const std::string& domain, const std::string& name, const std::vector<std::string>& overload) {
  const std::string suffix = overload.empty() || overload.back().empty() ? "" : ":" + spelt_out(overload.back());
  return (is_default(domain) ? name : domain + "." + name) + suffix;
}

using OpsetImports = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

/// `fallback` serves if there is no import of the standard operators; 0 means that there must be one.
int64_t opset_of(const OpsetImports& imports, int64_t fallback) {
  std::vector<int64_t> versions;
  for (const auto& entry : imports) {
    if (is_default(entry.domain())) versions.push_back(entry.version());
  }
  if (versions.empty()) {
    if (fallback != 0) return fallback;
    throw InputError("the model names no opset of the standard operators",
                     "if the file is cut short, copy it again; otherwise export the model again");
  }
  // Of several, the standard takes the highest and ONNX Runtime the last.
  const int64_t opset = versions.back();
  if (opset != std::ranges::max(versions)) {
    throw InputError(
        fmt::format("the standard operators are imported at both opset {} and {}", std::ranges::max(versions), opset),
        "keep the one that the nodes were written for");
  }
  if (opset < oldest_opset || opset > newest_opset) {
    throw InputError(fmt::format("opset {} is not supported", opset),
                     fmt::format("export the model with an opset from {} to {}, or use onnx.version_converter",
                                 oldest_opset, newest_opset));
  }
  return opset;
}

ModelInput convert(const onnx::ValueInfoProto& value) try {
  if (!value.type().has_tensor_type()) {
    throw InputError("it is not a dense tensor", "export the model with a tensor for each input");
  }
  const auto& tensor = value.type().tensor_type();
  ModelInput input{value.name(), element_type(tensor.elem_type())};
  if (!tensor.has_shape()) return input;
  input.shape.emplace();
  for (const auto& dimension : tensor.shape().dim()) {
    // Some exporters write -1, or the name "?", for a dimension about which nothing is known.
    const bool is_fixed = dimension.has_dim_value() && dimension.dim_value() >= 0;
    input.shape->push_back({is_fixed ? std::optional(dimension.dim_value()) : std::nullopt,
                            dimension.dim_param() == "?" ? "" : dimension.dim_param()});
  }
  return input;
} catch (const InputError& error) {
  throw error.within(fmt::format("input '{}'", value.name()));
}

std::vector<ModelInput> inputs_of(const onnx::GraphProto& graph) {
  std::unordered_set<std::string> initialized;
  for (const auto& tensor : graph.initializer()) initialized.insert(tensor.name());
  std::vector<ModelInput> inputs;
  for (const auto& input : graph.input()) {
    if (!initialized.contains(input.name())) inputs.push_back(convert(input));
  }
  return inputs;
}

/// Frees the proto's copy of the elements at once, so that a model's weights are never in memory twice.
template <typename ArrayOrError>
ArrayOrError take_elements(onnx::TensorProto& tensor, ExternalFiles& files) try {
  const auto owner = std::make_unique<onnx::TensorProto>(std::move(tensor));
  return files.read(*owner);
} catch (const InputError& error) {
  return error;
}

Attribute convert(onnx::AttributeProto& attribute, ExternalFiles& files) {
  switch (attribute.type()) {
    case onnx::AttributeProto::INT: return attribute.i();
    case onnx::AttributeProto::FLOAT: return attribute.f();
    case onnx::AttributeProto::STRING: return attribute.s();
    case onnx::AttributeProto::INTS: return Integers(attribute.ints().begin(), attribute.ints().end());
    case onnx::AttributeProto::FLOATS: return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
    case onnx::AttributeProto::STRINGS:
      return std::vector<std::string>(attribute.strings().begin(), attribute.strings().end());
    case onnx::AttributeProto::TENSOR: return take_elements<Attribute>(*attribute.mutable_t(), files);
    default: return malformed("it has the type " + onnx::AttributeProto::AttributeType_Name(attribute.type()));
  }
}

ModelGraph convert(onnx::GraphProto& proto, ExternalFiles& files);

ModelNode convert(onnx::NodeProto& proto, ExternalFiles& files) {
  constexpr size_t longest_name = 512;  // It is only shown, but every stage of every call keeps a copy.
  ModelNode node{
      (proto.name().empty() && proto.output_size() > 0 ? proto.output(0) : proto.name()).substr(0, longest_name),
      full_name(proto.domain(), proto.op_type(), field_values(proto, node_overload_field)),
      {proto.input().begin(), proto.input().end()},
      {proto.output().begin(), proto.output().end()}};
  for (auto& attribute : *proto.mutable_attribute()) {
    if (!attribute.ref_attr_name().empty()) {
      node.references.emplace(attribute.name(), attribute.ref_attr_name());
      continue;
    }
    const bool is_new = node.attributes.emplace(attribute.name(), convert(attribute, files)).second;
    expect(is_new, "node '{}' has the attribute '{}' twice", node.name, attribute.name());
    if (attribute.type() != onnx::AttributeProto::GRAPH) continue;
    ModelGraph& graph = node.graphs.emplace_back(convert(*attribute.mutable_g(), files));
    graph.attribute = attribute.name();
    graph.captures = undefined_names(graph);
  }
  return node;
}

void add_node(onnx::NodeProto& proto, ExternalFiles& files, ModelGraph& graph) {
  for (const auto& attribute : proto.attribute()) {
    if (const int code = attribute.t().data_type(); byte_type_for_four_bits(code) && proto.output_size() > 0)
      graph.four_bit_values.emplace(proto.output(0), code);
  }
  graph.nodes.push_back(convert(proto, files));
}

ModelGraph convert(onnx::GraphProto& proto, ExternalFiles& files) {
  ModelGraph graph;
  for (const auto& output : proto.output()) graph.outputs.push_back(output.name());
  for (auto& node : *proto.mutable_node()) add_node(node, files, graph);
  for (auto& tensor : *proto.mutable_initializer()) {
    const auto [entry, is_new] = graph.initializers.try_emplace(tensor.name());
    expect(is_new, "the initializer '{}' is defined twice", tensor.name());
    if (byte_type_for_four_bits(tensor.data_type())) graph.four_bit_values.emplace(tensor.name(), tensor.data_type());
    entry->second = take_elements<std::variant<Array, InputError>>(tensor, files);
  }
  for (const auto& input : proto.input()) {
    if (!graph.initializers.contains(input.name())) graph.inputs.push_back(input.name());
  }
  for (const auto& tensor : proto.sparse_initializer()) {
    graph.initializers.emplace(tensor.values().name(), InputError("it is sparse", "store it as a dense tensor"));
  }
  return graph;
}

ModelFunction convert(onnx::FunctionProto& proto, int64_t model_opset, ExternalFiles& files) {
  ModelFunction function{opset_of(proto.opset_import(), model_opset),
                         {.inputs = {proto.input().begin(), proto.input().end()},
                          .outputs = {proto.output().begin(), proto.output().end()}},
                         {proto.attribute().begin(), proto.attribute().end()}};
  for (auto& node : *proto.mutable_node()) add_node(node, files, function.body);
  for (const std::string& bytes : field_values(proto, function_defaults_field)) {
    onnx::AttributeProto attribute;
    expect(attribute.ParseFromString(bytes), "the default of an attribute is damaged");
    Spellings().spell_out(attribute);
    function.defaults.emplace(attribute.name(), convert(attribute, files));
  }
  return function;
}

}  // namespace

Model read_model(const std::filesystem::path& path) {
  onnx::ModelProto proto = parse(path);
  Spellings spellings;
  spellings.spell_out(proto);
  ExternalFiles files(path);
  // A main graph that only calls functions needs no standard operator itself.
  Model model{opset_of(proto.opset_import(), proto.functions().empty() ? 0 : newest_opset), inputs_of(proto.graph()),
              convert(*proto.mutable_graph(), files)};
  for (auto& function : *proto.mutable_functions()) {
    const std::string name =
        full_name(function.domain(), function.name(), field_values(function, function_overload_field));
    try {
      expect(model.functions.emplace(name, convert(function, model.opset, files)).second, "it is defined twice");
    } catch (const InputError& error) {
      throw error.within(fmt::format("function '{}'", name));
    }
  }
  model.spellings = std::move(spellings);
  check_graph_limits(model);
  settle_exporter_habits(model, proto.producer_name());
  return model;
}

std::vector<ModelInput> read_model_inputs(const std::filesystem::path& path) {
  onnx::ModelProto proto = parse(path);
  Spellings spellings;
  for (auto& input : *proto.mutable_graph()->mutable_input()) spellings.spell_out(input);
  for (auto& tensor : *proto.mutable_graph()->mutable_initializer()) spellings.spell_out(tensor);
  std::vector<ModelInput> inputs = inputs_of(proto.graph());
  for (ModelInput& input : inputs) input.name = spellings.original(input.name);
  return inputs;
}

}  // namespace kiln
