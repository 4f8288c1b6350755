// What every fuzzer defines, and what several of them need. A reader may refuse its input, with the exception that its
// header names; any other exception ends the process and so counts as a finding.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <string>

#include "runtime/descriptor.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace kiln::fuzz {

inline void require(bool invariant) {
  if (!invariant) std::abort();
}

inline std::span<const std::byte> bytes_of(const uint8_t* data, size_t size) {
  return std::as_bytes(std::span(data, size));
}

/// A file that lies in memory, for readers that take a path or a descriptor.
class MemoryFile {
 public:
  explicit MemoryFile(std::span<const std::byte> bytes = {}) : file_(memfd_create("input", MFD_CLOEXEC)) {
    require(file_.is_open() && file_.write_all(bytes.data(), bytes.size()));
    rewind();
  }

  void rewind() const { require(lseek(descriptor(), 0, SEEK_SET) == 0); }

  [[nodiscard]] int descriptor() const { return file_.number(); }
  [[nodiscard]] std::filesystem::path path() const { return "/proc/self/fd/" + std::to_string(descriptor()); }

 private:
  runtime::Descriptor file_;
};

}  // namespace kiln::fuzz
