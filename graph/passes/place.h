#pragma once

#include <vector>

#include "graph/graph.h"
#include "graph/passes/fuse.h"

namespace kiln {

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

}  // namespace kiln
