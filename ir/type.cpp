#include "ir/type.h"

#include <fmt/format.h>

namespace kiln {

std::string to_string(Type type) {
  const char* family = type.is_float() ? "float" : (type.is_signed() ? "int" : "uint");
  const std::string element = type.is_bool() ? "bool" : fmt::format("{}{}", family, type.bits);
  return type.is_vector() ? fmt::format("{}x{}", element, type.lanes) : element;
}

}  // namespace kiln
