#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ir/stmt.h"

namespace kiln {

/// A finished kernel, and where its parameters lie.
struct Launch {
  struct Address {
    size_t memory = 0;   ///< Any number that tells one memory from another.
    int64_t offset = 0;  ///< In bytes.
  };

  Kernel kernel;
  std::vector<Address> addresses;
};

struct MergedLaunch {
  std::vector<size_t> members;  ///< The positions of the launches that it replaces.
  Launch launch;
  /// Unless this is empty, the kernel takes it as one more parameter, after those that have an address.
  std::vector<int64_t> table;
};

/// Replaces launches that are independent of each other by a few that share out their tasks.
///
///   f(a), f(b), f(c), g(d)    =>    if task < 3: f(memory + table[task])  else: g(d)
///
/// Kernels that differ only in where their operands lie share their code. One with barriers merges only with its
/// equals, so that no barrier comes under a new condition and shared memory does not add up. Without
/// `mixes_kinds`, so does every kernel.
std::vector<MergedLaunch> merge_kernels(const std::vector<Launch>& launches, bool mixes_kinds);

}  // namespace kiln
