#include "ops/operators/element_type.h"

#include <array>
#include <optional>
#include <string_view>

#include "ir/error.h"

namespace kiln {
namespace {

struct OnnxType {
  std::string_view name;
  std::optional<Type> type;
};

constexpr auto types_by_code = std::to_array<OnnxType>({
    {"undefined"},
    {"float32", float32},
    {"uint8", uint8},
    {"int8", int8},
    {"uint16", uint16},
    {"int16", int16},
    {"int32", int32},
    {"int64", int64},
    {"string"},
    {"bool", boolean},
    {"float16", float16},
    {"float64", float64},
    {"uint32", uint32},
    {"uint64", uint64},
    {"complex64"},
    {"complex128"},
    {"bfloat16"},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
});

}  // namespace

Type element_type(int64_t onnx_code) {
  const std::string remedy = "export the model with float16, float32, float64, bool or 8- to 64-bit integer tensors";
  if (onnx_code < 0 || onnx_code >= std::ssize(types_by_code)) {
    throw InputError(fmt::format("the element type number {} is unknown", onnx_code), remedy);
  }
  const auto& [name, type] = types_by_code[onnx_code];
  if (!type) throw InputError(fmt::format("the element type {} is not supported", name), remedy);
  return *type;
}

}  // namespace kiln
