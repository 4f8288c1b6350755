#include "runtime/port.h"

#include <algorithm>

namespace kiln::runtime {
namespace {

struct TypeFacts {
  const char* name;
  size_t bytes;
};

TypeFacts facts_of(abi::ElementType type) {
  switch (type) {
    case abi::ElementType::boolean: return {"bool", 1};
    case abi::ElementType::int8: return {"int8", 1};
    case abi::ElementType::int16: return {"int16", 2};
    case abi::ElementType::int32: return {"int32", 4};
    case abi::ElementType::int64: return {"int64", 8};
    case abi::ElementType::uint8: return {"uint8", 1};
    case abi::ElementType::uint16: return {"uint16", 2};
    case abi::ElementType::uint32: return {"uint32", 4};
    case abi::ElementType::uint64: return {"uint64", 8};
    case abi::ElementType::float16: return {"float16", 2};
    case abi::ElementType::float32: return {"float32", 4};
    case abi::ElementType::float64: return {"float64", 8};
  }
  return {"unknown", 0};
}

}  // namespace

size_t element_bytes(abi::ElementType type) { return facts_of(type).bytes; }

const char* type_name(abi::ElementType type) { return facts_of(type).name; }

std::optional<size_t> tensor_bytes(abi::ElementType type, const std::vector<int64_t>& shape) {
  size_t bytes = element_bytes(type);
  const auto smallest = std::min_element(shape.begin(), shape.end());
  if (bytes == 0 || (smallest != shape.end() && *smallest < 0)) return std::nullopt;
  if (smallest != shape.end() && *smallest == 0) return 0;
  for (const int64_t extent : shape) {
    if (static_cast<size_t>(extent) > abi::max_buffer_bytes / bytes) return std::nullopt;
    bytes *= static_cast<size_t>(extent);
  }
  return bytes;
}

std::string describe(abi::ElementType type, const std::vector<int64_t>& shape) { return describe({"", type, shape}); }

std::string describe(const Port& port) {
  std::string text = std::string(type_name(port.type)) + "[";
  for (size_t axis = 0; axis < port.shape.size(); ++axis) {
    const bool varies = std::any_of(port.extents.begin(), port.extents.end(),
                                    [&](const Port::Extent& extent) { return extent.axis == axis; });
    if (axis > 0) text += ",";
    text +=
        varies && port.shape[axis] == abi::unbounded ? "?" : (varies ? "<=" : "") + std::to_string(port.shape[axis]);
  }
  return text + "]";
}

}  // namespace kiln::runtime
