#include "graph/onnx/limits.h"

#include <fmt/format.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx/onnx_pb.h>

#include <climits>

#include "graph/limits.h"

namespace kiln {
namespace {

namespace protobuf = google::protobuf;
using Wire = protobuf::internal::WireFormatLite;

InputError too_deep() {
  return {fmt::format("graphs and functions are nested more than {} deep, or a function calls itself", deepest_nesting),
          "export the model with less nesting"};
}

InputError too_many(
    int64_t limit, std::string_view what,
    const char* remedy = "export it in parts, or keep its loops as Loop nodes rather than unrolling them") {
  return {fmt::format("the model has more than {} {}, which is the limit", limit, what), remedy};
}

class Skimmer {
 public:
  explicit Skimmer(std::istream& file) : stream_(&file), input_(&stream_) {}

  /// Returns whether the message is whole.
  bool skim(const protobuf::Descriptor& message, int64_t depth) {
    // A nested graph lies in an attribute of a node, and describes its inputs a few levels further down.
    if (depth > 3 * deepest_nesting + 8) throw too_deep();
    if (&message == onnx::NodeProto::descriptor() && ++nodes_ > most_nodes) throw too_many(most_nodes, "nodes");
    while (const uint32_t tag = input_.ReadTag()) {
      const protobuf::FieldDescriptor* field = find_field(message, Wire::GetTagFieldNumber(tag));
      const bool has_length = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
      if ((has_length || field == nullptr) && ++entries_ > most_file_entries)
        throw too_many(most_file_entries, "nodes, attributes and names");
      if (!has_length || field == nullptr || field->message_type() == nullptr) {
        if (!Wire::SkipField(&input_, tag)) return false;
        continue;
      }
      const auto limit = input_.ReadLengthAndPushLimit();
      if (!skim(*field->message_type(), depth + 1)) return false;
      input_.PopLimit(limit);
    }
    return input_.ConsumedEntireMessage();
  }

 private:
  static const protobuf::FieldDescriptor* find_field(const protobuf::Descriptor& message, int number) {
    if (&message == onnx::FunctionProto::descriptor() && number == function_defaults_field)
      return onnx::NodeProto::descriptor()->FindFieldByNumber(onnx::NodeProto::kAttributeFieldNumber);
    return message.FindFieldByNumber(number);
  }

  protobuf::io::IstreamInputStream stream_;
  protobuf::io::CodedInputStream input_;
  int64_t entries_ = 0;
  int64_t nodes_ = 0;
};

class NodeCounter {
 public:
  explicit NodeCounter(const ModelFunctions& functions) : functions_(functions) {}

  /// Stops at the limit, so calls that multiply cost no more than that.
  void count(const ModelGraph& graph, int64_t depth = 0, int64_t loops = 0) {
    if (depth > deepest_nesting) throw too_deep();
    if (loops > deepest_loops) throw too_many(deepest_loops, "loops inside each other", "export it with fewer");
    for (const ModelNode& node : graph.nodes) {
      if (++nodes_ > most_nodes) throw too_many(most_nodes, "nodes");
      if (std::ssize(node.inputs) > most_node_inputs)
        throw too_many(most_node_inputs, "inputs on one node", "combine them in several steps");
      for (const ModelGraph& nested : node.graphs) count(nested, depth + 1, loops + (node.op_type == "If" ? 0 : 1));
      if (const auto function = functions_.find(node.op_type); function != functions_.end())
        count(function->second.body, depth + 1, loops);
    }
  }

 private:
  const ModelFunctions& functions_;
  int64_t nodes_ = 0;
};

}  // namespace

void check_file_limits(std::istream& file, uintmax_t bytes) {
  if (bytes >= INT_MAX)
    throw InputError("the file has 2 GiB or more, which no ONNX file can", "export the model with external data");
  Skimmer(file).skim(*onnx::ModelProto::descriptor(), 0);
}

void check_graph_limits(const Model& model) { NodeCounter(model.functions).count(model.graph); }

}  // namespace kiln
