#include "driver/problems/problem_string.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fstream>
#include <limits>
#include <optional>

#include "driver/problems/catalogue.h"
#include "support/error.h"
#include "support/text.h"

namespace kiln::problems {
namespace {

constexpr std::string_view prefix = "op:";
constexpr size_t most_problems = 10'000;
constexpr int64_t largest_size = std::numeric_limits<int32_t>::max();

using Words = std::vector<std::string>;

template <typename Number>
std::optional<Number> parse(const std::string& text) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::string list_keys(const Entry& entry) {
  Words words;
  for (const Key& key : entry.keys)
    words.push_back(key.choices.empty() ? key.name : fmt::format("{}={}", key.name, fmt::join(key.choices, "|")));
  return fmt::format("the keys of {} are {}", entry.name, fmt::join(words, ", "));
}

/// Choices may be capitals, as they are in BLAS.
std::string checked(const Key& key, std::string value) {
  const auto refuse = [&](const std::string& remedy) {
    return InputError(fmt::format("{} is '{}'", key.name, value), remedy);
  };
  if (key.kind == Key::Kind::choice) {
    std::string choice = value;
    std::ranges::transform(choice, choice.begin(), [](unsigned char letter) { return std::tolower(letter); });
    if (std::ranges::count(key.choices, choice) > 0) return choice;
    throw refuse(fmt::format("choose one of {}", fmt::join(key.choices, ", ")));
  }
  if (key.kind == Key::Kind::real) {
    if (!std::isfinite(parse<double>(value).value_or(NAN))) throw refuse("give a finite number, such as -0.5");
    return value;
  }
  const int64_t least = key.kind == Key::Kind::positive ? 1 : 0;
  const int64_t size = parse<int64_t>(value).value_or(-1);
  if (size < least || size > largest_size)
    throw refuse(fmt::format("give a whole number from {} to {}", least, largest_size));
  return value;
}

/// A string, as it was written.
struct Sweep {
  const Entry* entry = nullptr;
  std::vector<std::pair<const Key*, Words>> lists;
};

Sweep parse_sweep(const std::string& text) try {
  if (!text.starts_with(prefix)) throw InputError("it is not a problem string", "write it as op:gemm,m=64,n=64,k=64");
  const Words parts = split_at(std::string_view(text).substr(prefix.size()), ',');
  Sweep sweep{&find_entry(parts.front())};
  const std::vector<Key>& keys = sweep.entry->keys;
  const auto is_given = [&](const Key& key) {
    return std::ranges::any_of(sweep.lists, [&](const auto& list) { return list.first == &key; });
  };
  for (auto part = parts.begin() + 1; part != parts.end(); ++part) {
    const Words sides = split_at(*part, '=');
    if (sides.size() != 2) throw InputError(fmt::format("'{}' is not KEY=VALUE", *part), list_keys(*sweep.entry));
    const auto key = std::ranges::find(keys, sides[0], &Key::name);
    if (key == keys.end()) throw InputError(fmt::format("there is no key '{}'", sides[0]), list_keys(*sweep.entry));
    if (is_given(*key))
      throw InputError(fmt::format("{} is given twice", key->name), "keep one; a sweep is written as n=64:256");
    Words& values = sweep.lists.emplace_back(&*key, split_at(sides[1], ':')).second;
    for (std::string& value : values) value = checked(*key, value);
  }
  for (const Key& key : keys) {
    if (key.fallback.empty() && key.choices.empty() && !is_given(key))
      throw InputError(fmt::format("{} is not given", key.name), list_keys(*sweep.entry));
  }
  return sweep;
} catch (const InputError& error) {
  throw error.within(text);
}

void add_problems(const std::string& text, Words& problems) {
  const Sweep sweep = parse_sweep(text);
  Words starts = {fmt::format("{}{}", prefix, sweep.entry->name)};
  for (const auto& [key, values] : sweep.lists) {
    if (problems.size() + starts.size() * values.size() > most_problems)
      throw InputError(fmt::format("{}: that makes over {} problems", text, most_problems),
                       "run them in several parts");
    Words longer;
    for (const std::string& start : starts) {
      for (const std::string& value : values) longer.push_back(fmt::format("{},{}={}", start, key->name, value));
    }
    starts = std::move(longer);
  }
  problems.insert(problems.end(), starts.begin(), starts.end());
}

/// Past the mark that some editors put at the start of UTF-8.
std::ifstream open_text(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (file.peek() == 0xef) file.ignore(3);
  return file;
}

bool is_problem_file(const std::filesystem::path& path) {
  // A look into a pipe would take the bytes away from its real reader.
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  std::ifstream file = open_text(path);
  while ((file >> std::ws).peek() == '#') file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  std::string start(prefix.size(), ' ');
  file.read(start.data(), std::ssize(start));
  return start == prefix;
}

}  // namespace

bool is_problem(const std::filesystem::path& model) { return model.native().starts_with(prefix); }

bool is_batch(const std::filesystem::path& model) {
  return is_problem(model) ? model.native().find(':', prefix.size()) != std::string::npos : is_problem_file(model);
}

std::vector<std::string> expand(const std::filesystem::path& model) {
  Words problems;
  if (is_problem(model)) {
    add_problems(model.string(), problems);
    return problems;
  }
  std::ifstream file = open_text(model);
  int64_t number = 1;
  for (std::string line; std::getline(file, line); ++number) {
    try {
      if (const std::string text = split_at(line, '#').front(); !text.empty()) add_problems(text, problems);
    } catch (const InputError& error) {
      throw error.within(fmt::format("{}: line {}", model.string(), number));
    }
  }
  return problems;
}

Settings::Settings(const std::string& problem) {
  const Sweep sweep = parse_sweep(problem);
  variant_ = op_ = sweep.entry->name;
  for (const auto& [key, values] : sweep.lists) {
    if (values.size() > 1)
      throw InputError(fmt::format("{}: {} has several values", problem, key->name), "give just one of them");
    given_[key->name] = values.front();
    if (key->kind == Key::Kind::choice) variant_ += fmt::format(",{}={}", key->name, values.front());
  }
  values_ = given_;
  for (const Key& key : sweep.entry->keys)
    values_.try_emplace(key.name, key.choices.empty() ? key.fallback : key.choices[0]);
  for (const Key& key : sweep.entry->keys) {
    if (!is_given(key.name) && values_.contains(key.fallback)) values_[key.name] = values_.at(key.fallback);
  }
}

int64_t Settings::size(const std::string& key) const { return parse<int64_t>(values_.at(key)).value_or(0); }

double Settings::real(const std::string& key) const { return parse<double>(values_.at(key)).value_or(0); }

Type Settings::type() const {
  static const std::map<std::string, Type> types = {{"f32", float32}, {"f64", float64}, {"i32", int32},
                                                    {"i64", int64},   {"i8", int8},     {"u8", uint8}};
  return values_.contains("dtype") ? types.at(values_.at("dtype")) : float32;
}

}  // namespace kiln::problems
