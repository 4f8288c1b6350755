#pragma once

#include "graph/plan/plan.h"

namespace kiln {

/// Replaces each wave of small kernels by a few steps, whose `kernel` does the work of several.
/// Runs after `share_tensors`, since no operand may reach across the edge of a shared place.
void merge_launches(Plan& plan);

}  // namespace kiln
