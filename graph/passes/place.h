#pragma once

#include <vector>

#include "graph/graph.h"
#include "graph/passes/fuse.h"

namespace kiln {

struct PlacementCosts {
  std::vector<double> seconds_saved;  ///< By the GPU, for each group. Negative if the CPU is faster.
  double seconds_for_transfer = 0;
  double seconds_for_byte = 0;
};

/// Gives each group a device, and each one that stays on the CPU a reason.
///
/// 1. A group goes to the GPU unless `mark_fallbacks` marked one of its nodes.
/// 2. The groups around a fallback join it on the CPU where the transfers that this saves take longer than the GPU
///    would gain. The border is the cheapest one, found as a minimum cut. A convolution always stays.
///
///      MaxPool (CPU) -> Relu (GPU) -> MaxPool (CPU)    =>    all three on the CPU
///
/// 3. An output that only repeats a value which the CPU has anyway is copied there.
///
/// A join and its parts always share a device, since they share memory.
void place(const Graph& graph, std::vector<Group>& groups);

/// The same with measured costs, by which any group but a convolution may go to the CPU.
void place(const Graph& graph, std::vector<Group>& groups, const PlacementCosts& measured);

}  // namespace kiln
