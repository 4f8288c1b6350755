#pragma once

#include <cstdint>

#include "ir/type.h"

namespace kiln {

/// The type that one of ONNX's `TensorProto.DataType` numbers stands for. Throws `InputError` if Kiln lacks it.
Type element_type(int64_t onnx_code);
/// The type in which operators compute with elements of `type`.
constexpr Type working_type(Type type) { return type == float16 ? float32 : type; }

}  // namespace kiln
