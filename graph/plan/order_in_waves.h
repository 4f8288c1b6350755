#pragma once

#include <span>
#include <vector>

#include "graph/plan/plan.h"
#include "graph/plan/plan_memory.h"

namespace kiln {

/// Sorts each run of a device's small kernels into waves, within which none depends on another, so that they can share
/// a launch. A detector has a chain of such kernels for each class.
///
///   a1, a2, b1, b2, c1, c2    =>    (a1, b1, c1), (a2, b2, c2)
///
/// It runs before the device's arena is planned, while an operand's index there is into `lifetimes`. Those are updated
/// so that the kernels of a wave share no memory.
void order_in_waves(std::span<Step> steps, Device device, std::vector<Lifetime>& lifetimes);

}  // namespace kiln
