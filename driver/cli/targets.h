#pragma once

#include <string>
#include <string_view>

#include "ir/target.h"

namespace kiln::cli {

/// Assumes the timings of a core, which is named as in LLVM.
Target with_core(Target target, std::string_view core);

/// The CPUs and GPUs that `--target` takes, separated by commas.
std::string target_names();

/// "host" is the highest level that this CPU has, with its own caches and timings. It is also the CPU of a GPU target.
/// Throws `UsageError` for an unknown name.
Target find_target(std::string_view name);

/// Also takes a board's name. An argument with a dot or a slash in it is a file.
Target find_or_read_target(const std::string& argument);

}  // namespace kiln::cli
