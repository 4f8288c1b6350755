#pragma once

#include "graph/graph.h"

namespace kiln {

/// Leaves each primitive that uses a reserved value with its plain definition. Implementations and joins lay their
/// work and memory out by capacity, which such a value does not have.
void drop_reserved_primitives(Graph& graph);

}  // namespace kiln
