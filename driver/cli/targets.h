#pragma once

#include <string>
#include <string_view>

#include "ir/target.h"

namespace kiln::cli {

/// What `--target` takes, separated by commas.
std::string target_names();

/// "host" is the highest level that this CPU has, with its own caches and timings. It is also the CPU of a GPU target.
/// Throws `UsageError` for an unknown name.
Target find_target(std::string_view name);

/// An argument with a dot or a slash in it is a file.
Target find_or_read_target(const std::string& argument);

}  // namespace kiln::cli
