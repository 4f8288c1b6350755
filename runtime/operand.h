#pragma once

#include <cstdint>

#include "runtime/abi.h"

namespace kiln::runtime {

struct Operand {
  abi::Space space{};
  uint32_t index =
      0;  ///< Which input, output or reserved buffer. 0 for arenas and constants, which are one block each.
  uint64_t offset = 0;  ///< In bytes.
};

constexpr bool is_on_gpu(abi::Space space) {
  return space == abi::Space::gpu_arena || space == abi::Space::gpu_constant;
}

constexpr bool is_writable(abi::Space space) {
  return space != abi::Space::input && space != abi::Space::constant && space != abi::Space::gpu_constant;
}

}  // namespace kiln::runtime
