#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "runtime/abi.h"
#include "runtime/descriptor.h"
#include "runtime/elf_image.h"

namespace kiln::runtime {

/// A module's CPU code, loaded from memory. The system's dynamic linker does that wherever the program has one, since
/// debuggers and profilers then know the code, and systems that forbid generated code allow it.
class SharedObject {
 public:
  /// Throws `Error` if the bytes cannot be loaded.
  SharedObject(const std::byte* data, size_t bytes);
  SharedObject(const SharedObject&) = delete;
  SharedObject& operator=(const SharedObject&) = delete;
  ~SharedObject();

  /// Throws `Error` if there is no such symbol.
  [[nodiscard]] abi::KernelFunction kernel(const std::string& symbol) const;

 private:
  /// Stays open because the dynamic linker recognises libraries by path, and the path holds this number.
  Descriptor file_;
  void* handle_ = nullptr;
  std::optional<ElfImage> image_;  ///< In a static program, in place of those two.
};

}  // namespace kiln::runtime
