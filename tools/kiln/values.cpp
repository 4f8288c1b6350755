#include "tools/kiln/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "ops/operator_table.h"
#include "support/error.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

/// Nothing unless every part is a number.
template <typename T>
std::optional<std::vector<T>> numbers(std::string_view text, char separator) {
  std::vector<T> values;
  for (const std::string_view part : split_at(text, separator)) {
    const auto [end, error] = std::from_chars(part.begin(), part.end(), values.emplace_back());
    if (error != std::errc() || end != part.end()) return std::nullopt;
  }
  return values;
}

std::vector<std::string> dimensions_in(std::string_view text) {
  if (text == "[]") return {};
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  return bracketed ? split_at(text.substr(1, text.size() - 2), ',') : split_at(text, 'x');
}

/// Negative unless it is one whole number.
int64_t size_in(std::string_view text) {
  const auto sizes = numbers<int64_t>(text, ',');
  return sizes && sizes->size() == 1 ? sizes->front() : -1;
}

}  // namespace

NamedShape parse_named_shape(std::string_view text) {
  const auto malformed = [&] {
    return UsageError(
        fmt::format("--shape: '{}' is not a name and a shape", text),
        "write it as images:1x3x640x640 or images:[1,3,640,640], with a range as in images:1..4x3x640x640");
  };
  const size_t colon = text.rfind(':');
  if (colon == 0 || colon == std::string_view::npos) throw malformed();
  NamedShape named{std::string(text.substr(0, colon))};
  for (const std::string_view dimension : dimensions_in(text.substr(colon + 1))) {
    const size_t dots = dimension.find("..");
    const int64_t least = size_in(dimension.substr(0, dots));
    const int64_t greatest = dots == std::string_view::npos ? least : size_in(dimension.substr(dots + 2));
    if (least < 0 || greatest < 0) throw malformed();
    if (dots != std::string_view::npos && (least == 0 || least > greatest)) {
      throw UsageError(fmt::format("--shape: '{}' is not a range of sizes", dimension),
                       "give the least size, which is 1 or more, and then the greatest");
    }
    named.least.push_back(least);
    named.shape.push_back(greatest);
  }
  return named;
}

int64_t parse_count(std::string_view option, std::string_view text) {
  const auto counts = numbers<int64_t>(text, ',');
  if (!counts || counts->size() > 1 || counts->front() < 1) {
    throw UsageError(fmt::format("{}: '{}' is not a count", option, text), "give a whole number, 1 or more");
  }
  return counts->front();
}

std::vector<int64_t> parse_sides(std::string_view option, std::string_view text) {
  const auto sides = numbers<int64_t>(text, 'x');
  if (!sides || sides->size() > 2 || std::ranges::min(*sides) < 1) {
    throw UsageError(fmt::format("{}: '{}' is not a size", option, text),
                     "give one positive number, or a height and a width as in 480x640");
  }
  return *sides;
}

double parse_real(std::string_view option, std::string_view text) {
  if (const auto terms = numbers<double>(text, '/'); terms && terms->size() <= 2) {
    const double value = terms->size() == 2 ? terms->front() / terms->back() : terms->front();
    if (std::isfinite(value)) return value;
  }
  throw UsageError(fmt::format("{}: '{}' is not a finite number", option, text), "write it as 0.5 or 1/255");
}

std::vector<double> parse_reals(std::string_view option, std::string_view text) {
  return transformed(split_at(text, ','), [&](const std::string_view part) { return parse_real(option, part); });
}

std::set<std::string> parse_operators(std::string_view option, std::string_view text) {
  std::set<std::string> names;
  for (const std::string_view name : split_at(text, ',')) {
    if (find_operator(name) == nullptr) {
      throw UsageError(fmt::format("{}: Kiln has no operator '{}'", option, name),
                       "spell operator types as ONNX does, as in MaxPool,Softmax; docs/operators.md lists them");
    }
    names.emplace(name);
  }
  return names;
}

}  // namespace kiln::cli
