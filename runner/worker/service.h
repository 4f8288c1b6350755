// The half of a worker that runs modules.
#pragma once

#include "runner/worker/channel.h"
#include "runner/worker/watch.h"

namespace kiln::runner {

/// The status of a process that has reported a casualty, and no longer trusts its memory or its driver.
constexpr int exit_for_replacement = 3;

/// Answers requests until the channel closes or a module goes wrong. Returns the status to exit with.
int serve(const Channel& channel, Watch& watch) noexcept;

}  // namespace kiln::runner
