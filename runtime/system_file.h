#pragma once

#include <fcntl.h>

#include <array>
#include <cstdlib>
#include <string>

#include "runtime/descriptor.h"

namespace kiln::runtime {

/// The text of a small file under /sys or /proc, or "" where the system has no such file.
inline std::string system_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> buffer{};
  if (file.read_up_to(reinterpret_cast<std::byte*>(buffer.data()), buffer.size() - 1) < 0) return "";
  return buffer.data();
}

/// 0 if the text does not start with a number.
inline int64_t leading_number(const std::string& text) { return std::strtoll(text.c_str(), nullptr, 10); }

}  // namespace kiln::runtime
