// An arena that tells which of its bytes a thread's share of a kernel took from another thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/mapping.h"

namespace kiln::bench {

/// Writes are found by comparing cache lines, and reads by protecting pages. A line counts as read if its page was
/// touched, so a kernel that splits a pixel's channels among threads seems to take more than it does.
class WatchedArena {
 public:
  explicit WatchedArena(size_t bytes);

  [[nodiscard]] std::byte* data() const { return memory_.data(); }

  /// Runs each thread's share in turn. Returns the bytes that they read and that another thread had last written.
  int64_t crossing_bytes(int threads, const std::function<void(int thread)>& run_share);

 private:
  runtime::Mapping memory_;
  std::vector<std::byte> snapshot_;
  std::vector<int> writers_;  ///< For each cache line.
};

}  // namespace kiln::bench
