// Whether a schedule that a log recommends can still be trusted.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "autotune/record.h"
#include "autotune/task.h"

namespace kiln::tuning {

/// Nothing if it gives the loops that were timed, and has not failed in any of the task's `records`.
std::optional<std::string> why_stale(const autotune::Choice& choice, const autotune::Task& task,
                                     std::span<const autotune::Record> records);

}  // namespace kiln::tuning
