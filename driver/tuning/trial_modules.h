// From choices to modules that a worker can time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "autotune/task.h"
#include "graph/layer.h"
#include "runner/worker/experiment.h"

namespace kiln::tuning {

/// Compiles feasible choices on all of this machine's cores. One that the compiler cannot finish is refused.
/// `network_bytes` is the memory that one run of the whole model goes through.
std::vector<OrRefusal<runner::Candidate>> compile_trials(const Layer& layer, const autotune::Task& task,
                                                         std::span<const autotune::Choice> choices,
                                                         uint64_t network_bytes);

}  // namespace kiln::tuning
