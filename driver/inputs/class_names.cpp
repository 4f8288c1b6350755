#include "driver/inputs/class_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <nlohmann/json.hpp>
#include <span>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace kiln {
namespace {

constexpr size_t most_classes = size_t{1} << 20;

/// Python's `repr` differs from JSON in its quotes, its numbers as keys and two escapes.
std::string repr_as_json(std::string_view text) {
  const auto is_digit = [&](size_t at) {
    return at < text.size() && std::isdigit(static_cast<uint8_t>(text[at])) != 0;
  };
  std::string json;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (quote != 0 && letter == '\\' && at + 1 < text.size()) {
      const char escaped = text[++at];
      json += escaped == '\'' ? "'" : (escaped == 'x' ? "\\u00" : std::string{letter, escaped});
    } else if (quote == 0 ? letter == '\'' || letter == '"' : letter == quote) {
      quote = quote == 0 ? letter : char{0};
      json += '"';
    } else if (quote == 0 && is_digit(at)) {
      json += fmt::format("{}{}{}", is_digit(at - 1) ? "" : "\"", letter, is_digit(at + 1) ? "" : "\"");
    } else {
      json += letter == '"' ? "\\\"" : std::string{letter};
    }
  }
  return json;
}

/// From lines such as "0 cat" or "1: dog". They must count from 0 and 1, since a name may begin with a number too.
std::optional<std::vector<std::string>> numbered_names(std::span<const std::string> lines) {
  std::vector<std::string> names;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    size_t category = most_classes;
    const char* const end = line.data() + line.size();
    const std::string_view rest(std::from_chars(line.data(), end, category).ptr, end);
    const size_t start = rest.find_first_not_of(" \t:,;");
    const bool is_next = names.size() < 2 ? category == names.size() : category >= names.size();
    if (!is_next || category >= most_classes || start == 0 || start == std::string_view::npos) return std::nullopt;
    names.resize(category);
    names.emplace_back(trimmed(rest.substr(start), "\""));
  }
  return names.empty() ? std::nullopt : std::optional(names);
}

}  // namespace

std::optional<std::vector<std::string>> parse_class_names(std::string_view text) {
  const auto json = nlohmann::json::parse(repr_as_json(text), nullptr, /*allow_exceptions=*/false);
  if (!json.is_structured()) return std::nullopt;
  std::vector<std::string> names;
  for (const auto& [key, name] : json.items()) {
    size_t category = most_classes;
    const char* const end = key.data() + key.size();
    if (std::from_chars(key.data(), end, category).ptr != end || category >= most_classes || !name.is_string())
      return std::nullopt;
    names.resize(std::max(names.size(), category + 1));
    names[category] = name;
  }
  return names;
}

std::vector<std::string> read_class_names(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  const auto refusal = [&](std::string_view cause) {
    return InputError(fmt::format("{}: {}", path.string(), cause),
                      R"(write one name on each line, or a list such as ["cat", "dog"])");
  };
  const std::string_view content = trimmed(text, " \t\r\n");
  if (path.extension() == ".yaml" || path.extension() == ".yml") throw refusal("Kiln does not read YAML");
  if (content.starts_with('[') || content.starts_with('{')) {
    if (auto names = parse_class_names(content)) return *std::move(names);
    throw refusal("it is no list of names, nor a dictionary from numbers to names");
  }
  if (path.extension() == ".pbtxt" || content.starts_with("item {"))
    throw refusal("Kiln does not read TensorFlow's label maps");
  std::vector<std::string> names = split_at(text, '\n');
  if (auto numbered = numbered_names(names)) return *std::move(numbered);
  // A table may have a row of titles.
  if (auto numbered = numbered_names(std::span(names).subspan(1)); numbered && numbered->size() > 1)
    return *std::move(numbered);
  if (content.find('\n') == std::string_view::npos)
    names = split_at(content, content.find(';') == std::string_view::npos ? ',' : ';');
  // An empty line is a class with no name, except at the end.
  while (!names.empty() && names.back().empty()) names.pop_back();
  if (names.empty()) throw refusal("it has no names");
  return names;
}

}  // namespace kiln
