#pragma once

#include <optional>

#include "ir/stmt.h"

namespace kiln {

/// Numbers the iterations of the parallel loops as the kernel's tasks. Each such loop stays, to run just once.
///
///   parallel y in 0..6:                 for task in 0..24:
///     parallel x in 0..4:        =>       for y in task / 4 .. task / 4 + 1:
///       f(y, x)                             for x in task % 4 .. task % 4 + 1: f(y, x)
///
/// A loop with a run-time extent gets tasks for its capacity. With `shares_evenly`, a task is instead an equal share
/// of the iterations that such loops actually have. A CPU's threads need that, because each takes a run of tasks.
/// `most_tasks` has any loops shared in that way.
Kernel outline_tasks(const Kernel& kernel, bool shares_evenly, std::optional<int64_t> most_tasks);

}  // namespace kiln
