// A target that the user describes in JSON. docs/targets.md has the format.
#pragma once

#include <string_view>

#include "ir/target.h"

namespace kiln::cli {

/// Takes a byte-order mark, any line ending and comments. Throws `InputError`, without the file's name in front.
Target parse_target_file(std::string_view text);

}  // namespace kiln::cli
