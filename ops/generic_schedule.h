#pragma once

#include "ir/computation.h"
#include "ir/knobs.h"
#include "ir/target/target.h"

namespace kiln {

/// Schedules any computation whose output is a map with at most one reduction, read at the output's own index.
///
/// The choices follow from the strides of the loads and the store. Loops go in the order of the output's memory,
/// and merge where that costs no division. The vector axis is the one with the fewest strided accesses, which may
/// be the reduction's. The computation's output may be replaced by an equal one.
/// For a target with a GPU, see `schedule_for_gpu`.
void schedule_generically(Computation& computation, const Target& target, Knobs& knobs);

/// With nothing tuned.
void schedule_generically(Computation& computation, const Target& target);

}  // namespace kiln
