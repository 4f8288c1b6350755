// The names of a model's classes, from class 0. A class that has none has an empty one.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// From a list or a dictionary as Python prints it, or in JSON: ['cat', 'dog'] or {0: 'cat', 1: 'dog'}.
/// Nothing if the text is anything else.
std::optional<std::vector<std::string>> parse_class_names(std::string_view text);

/// From a file with such a text, with a name on each line, which may follow its number, or with all names on one line.
/// Throws `InputError`.
std::vector<std::string> read_class_names(const std::filesystem::path& path);

}  // namespace kiln
