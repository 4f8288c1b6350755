#pragma once

#include "ir/computation.h"
#include "ir/knobs.h"
#include "ir/target/target.h"

namespace kiln {

/// The GPU's form of `schedule_generically`. Adjacent threads write adjacent memory, four elements each if the
/// accesses allow it. A reduction gets a thread for each output, unless that would leave the device idle or make
/// adjacent threads read far apart; then a work-group shares each output. A transpose goes through shared memory.
void schedule_for_gpu(Computation& computation, const Gpu& gpu, Knobs& knobs);

}  // namespace kiln
