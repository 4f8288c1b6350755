#pragma once

#include "graph/passes/pose_problem.h"
#include "graph/program.h"

namespace kiln {

/// Packing takes most of the time. Whoever wants only the kernels can have the packed arrays left empty.
enum class Packing : uint8_t { done, skipped };

/// Schedules each group, packs its constant weights, binds its values to memory and plans each device's arena.
/// A routine gives one step for each of its kernels.
Program make_steps(const Graph& graph, const StoragePlan& storage, const std::vector<Group>& groups,
                   const Target& target, Packing packing = Packing::done);

}  // namespace kiln
