#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "ir/array.h"

namespace onnx {
class TensorProto;
}

namespace kiln {

/// The elements that `tensor` holds itself. Throws `InputError` if they are missing, or of a type that Kiln lacks.
Array array_from_proto(const onnx::TensorProto& tensor);

/// For a tensor whose elements lie elsewhere: their size, and the tensor with the bytes that `fill` writes.
uint64_t declared_bytes(const onnx::TensorProto& tensor);
Array array_from_proto(const onnx::TensorProto& tensor, const std::function<void(std::span<char>)>& fill);

}  // namespace kiln
