#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/mapping.h"

namespace kiln::runtime {

/// A shared object in executable memory, loaded with no help from a dynamic linker. Kiln's code has no imports,
/// relocations, constructors or variables, so loading it only places its segments.
class ElfImage {
 public:
  /// Throws `Error` if the file is malformed, is for another machine, or has any of those.
  ElfImage(const std::byte* data, size_t bytes);

  /// The address of an exported function, or null.
  [[nodiscard]] void* find(std::string_view symbol) const;

 private:
  struct Function {
    std::string name;
    uint64_t offset;
  };

  std::vector<Function> functions_;
  Mapping memory_;
};

}  // namespace kiln::runtime
