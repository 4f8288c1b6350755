#include "graph/onnx/model.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <memory>
#include <unordered_set>

#include "graph/onnx/file_format.h"
#include "graph/onnx/node_order.h"
#include "graph/onnx/tensor_proto.h"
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

  onnx::ModelProto model;
  if (model.ParseFromIstream(&file) && model.has_graph()) return model;
  std::string start(256, '\0');
  file.clear();
  file.seekg(0).read(start.data(), std::ssize(start));
  start.resize(file.gcount());
  throw not_a_model(start);
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

int64_t opset_of(const onnx::ModelProto& model) {
  const auto found = std::ranges::find_if(model.opset_import(), is_standard, &onnx::OperatorSetIdProto::domain);
  if (found == model.opset_import().end()) {
    throw InputError("the model names no opset of the standard operators",
                     "if the file is cut short, copy it again; otherwise export the model again");
  }
  const int64_t opset = found->version();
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
ArrayOrError take_elements(onnx::TensorProto& tensor, const std::filesystem::path& folder) try {
  const auto owner = std::make_unique<onnx::TensorProto>(std::move(tensor));
  return array_from_proto(*owner, folder);
} catch (const InputError& error) {
  return error;
}

Attribute convert(onnx::AttributeProto& attribute, const std::filesystem::path& folder) {
  switch (attribute.type()) {
    case onnx::AttributeProto::INT: return attribute.i();
    case onnx::AttributeProto::FLOAT: return attribute.f();
    case onnx::AttributeProto::STRING: return attribute.s();
    case onnx::AttributeProto::INTS: return Integers(attribute.ints().begin(), attribute.ints().end());
    case onnx::AttributeProto::FLOATS: return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
    case onnx::AttributeProto::TENSOR: return take_elements<Attribute>(*attribute.mutable_t(), folder);
    default: return malformed("it has the type " + onnx::AttributeProto::AttributeType_Name(attribute.type()));
  }
}

ModelGraph convert(onnx::GraphProto& proto, const std::filesystem::path& folder);

ModelNode convert(onnx::NodeProto& proto, const std::filesystem::path& folder) {
  ModelNode node{proto.name().empty() && proto.output_size() > 0 ? proto.output(0) : proto.name(),
                 is_standard(proto.domain()) ? proto.op_type() : proto.domain() + "." + proto.op_type(),
                 {proto.input().begin(), proto.input().end()},
                 {proto.output().begin(), proto.output().end()}};
  for (auto& attribute : *proto.mutable_attribute()) {
    const bool is_new = node.attributes.emplace(attribute.name(), convert(attribute, folder)).second;
    expect(is_new, "node '{}' has the attribute '{}' twice", node.name, attribute.name());
    if (attribute.type() != onnx::AttributeProto::GRAPH) continue;
    ModelGraph& graph = node.graphs.emplace_back(convert(*attribute.mutable_g(), folder));
    graph.attribute = attribute.name();
    graph.captures = undefined_names(graph);
  }
  return node;
}

ModelGraph convert(onnx::GraphProto& proto, const std::filesystem::path& folder) {
  ModelGraph graph;
  for (const auto& output : proto.output()) graph.outputs.push_back(output.name());
  for (auto& node : *proto.mutable_node()) graph.nodes.push_back(convert(node, folder));
  for (auto& tensor : *proto.mutable_initializer()) {
    const auto [entry, is_new] = graph.initializers.try_emplace(tensor.name());
    expect(is_new, "the initializer '{}' is defined twice", tensor.name());
    entry->second = take_elements<std::variant<Array, InputError>>(tensor, folder);
  }
  for (const auto& input : proto.input()) {
    if (!graph.initializers.contains(input.name())) graph.inputs.push_back(input.name());
  }
  for (const auto& tensor : proto.sparse_initializer()) {
    graph.initializers.emplace(tensor.values().name(), InputError("it is sparse", "store it as a dense tensor"));
  }
  return graph;
}

}  // namespace

Model read_model(const std::filesystem::path& path) {
  onnx::ModelProto proto = parse(path);
  return {opset_of(proto), inputs_of(proto.graph()), convert(*proto.mutable_graph(), path.parent_path())};
}

std::vector<ModelInput> read_model_inputs(const std::filesystem::path& path) { return inputs_of(parse(path).graph()); }

}  // namespace kiln
