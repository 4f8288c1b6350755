// Candidates as modules that a worker can time. A candidate that the compiler fails on is refused.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "autotune/worker/experiment.h"
#include "graph/layer.h"
#include "ir/computation.h"

namespace kiln::autotune {

using TrialModules = std::vector<OrRefusal<CandidateModule>>;

/// The modules have the same code, and so share the helper kernels and the linking, or an OpenCL driver's build.
TrialModules compile_trials_together(const Layer& layer, std::span<const std::vector<Computation>> candidates,
                                     uint64_t network_bytes);

/// Each module has only its own code. They are compiled on several threads.
TrialModules compile_trials_apart(const Layer& layer, std::span<const std::vector<Computation>> candidates,
                                  uint64_t network_bytes);

}  // namespace kiln::autotune
