// Decides from measurements which groups leave the GPU.
#pragma once

#include "autotune/model_timer.h"

namespace kiln::autotune {

/// What two profiles say that each of a block's groups, and a copy, cost. `on_gpu` has every group there that may be,
/// and `on_cpu` none that need not be.
PlacementCosts measured_costs(const GroupedGraph& block, const Build& on_gpu, const Measurement& gpu_profile,
                              const Build& on_cpu, const Measurement& cpu_profile);

/// Profiles those two builds, and times the cheapest placement by their costs. The fastest becomes the timer's base.
void tune_placement(ModelTimer& timer, Context& context, double deadline);

}  // namespace kiln::autotune
