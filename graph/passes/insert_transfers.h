#pragma once

#include <vector>

#include "graph/graph.h"
#include "graph/layout.h"
#include "graph/passes/fuse.h"

namespace kiln {

/// Gives each value that is read on another device one copy node, in a group of its own, which its readers share.
///
///   a = f(x) on the GPU;  b = g(a), c = h(a) on the CPU
///     =>    x' = transfer(x);  a = f(x');  a' = transfer(a);  b = g(a'), c = h(a')
///
/// Inputs and outputs are on the CPU. Constants need no transfer: each device has its own. Extents keep their names,
/// because shapes mention them, so `ScalarSteps` moves them, and checked conditions too.
/// Inputs go up first and outputs come down last, so that the launches between them are one unbroken run.
void insert_transfers(Graph& graph, Layouts& layouts, std::vector<Group>& groups);

}  // namespace kiln
