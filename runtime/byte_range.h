#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "runtime/format.h"
#include "runtime/validation.h"

namespace kiln::runtime {

/// Part of a module, with access that checks its bounds.
struct ByteRange {
  const std::byte* data = nullptr;
  size_t size = 0;

  [[nodiscard]] ByteRange slice(uint64_t offset, uint64_t bytes) const {
    require(offset <= size && bytes <= size - offset, "an offset is out of range");
    return {data + offset, bytes};
  }

  [[nodiscard]] std::string_view text() const { return {reinterpret_cast<const char*>(data), size}; }

  template <typename Record>
  [[nodiscard]] std::vector<Record> records() const {
    require(size % sizeof(Record) == 0, "a section ends within a record");
    std::vector<Record> result(size / sizeof(Record));
    if (size > 0) std::memcpy(result.data(), data, size);
    return result;
  }

  template <typename Record>
  [[nodiscard]] std::vector<Record> records(format::Range range) const {
    return slice(range.first * sizeof(Record), range.count * sizeof(Record)).template records<Record>();
  }
};

}  // namespace kiln::runtime
