#include "driver/inputs/proto_file.h"

#include <onnx/onnx_pb.h>

#include <climits>

#include "graph/onnx/tensor_proto.h"

namespace kiln {

std::optional<Array> parse_tensor_proto(std::span<const std::byte> file) {
  onnx::TensorProto proto;
  const bool parsed = file.size() <= INT_MAX && proto.ParseFromArray(file.data(), static_cast<int>(file.size()));
  // Other messages, a model for one, parse as a tensor with unknown fields.
  if (!parsed || !proto.has_data_type()) return std::nullopt;
  return array_from_proto(proto);
}

}  // namespace kiln
