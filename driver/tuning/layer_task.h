// Layers as the tuner sees them.
#pragma once

#include <optional>
#include <string>

#include "autotune/task.h"
#include "graph/layer.h"

namespace kiln::tuning {

/// Equal for layers that make equal kernels for one target, in any model.
std::string key_of(const Layer& layer);

autotune::Task make_task(const Layer& layer);

/// Nothing for the generic schedule, which has no knobs.
std::optional<TunedSchedule> schedule_of(const autotune::Choice& choice);

}  // namespace kiln::tuning
