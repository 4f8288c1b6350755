// The knobs that say how many threads a kernel has, whatever it computes.
#pragma once

#include "graph/plan/plan.h"
#include "ir/knobs.h"

namespace kiln {

/// Routines and generic schedules size their work-groups by the GPU's limit, so a lower limit tunes them all.
Target with_tuned_work_groups(Target target, Knobs& knobs);

/// A short kernel that is scheduled may be faster on fewer cores, which meet sooner and share fewer cache lines.
void limit_cores(Computation& computation, const Explanation& explanation, const Target& cpu, Knobs& knobs);

}  // namespace kiln
