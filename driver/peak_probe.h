#pragma once

#include <cstdint>

#include "ir/stmt.h"
#include "ir/target.h"

namespace kiln {

/// A kernel that keeps the multipliers busy with data from L1, so that `bench --profile` can measure the peak.
struct PeakProbe {
  Kernel kernel;  ///< Every task does the same, on its one buffer.
  uint64_t bytes = 0;
  uint64_t flops = 0;
};

PeakProbe make_peak_probe(const Target& target);

}  // namespace kiln
