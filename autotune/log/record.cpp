#include "autotune/log/record.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <charconv>
#include <cmath>
#include <utility>

namespace kiln::autotune {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* version_field = "kiln_log";
constexpr const char* mend = "mend or delete the line, or check that this file is a log from `kiln tune`";

constexpr std::array kinds = {Record::Kind::trial, Record::Kind::finalist, Record::Kind::verdict};
constexpr std::array outcomes = {Outcome::ok,   Outcome::hopeless, Outcome::wrong,  Outcome::crashed,
                                 Outcome::hung, Outcome::refused,  Outcome::spilled};

double rounded(double value, int digits) {
  const std::string text = fmt::format("{:.{}g}", value, digits);
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

void add_choice(const Choice& choice, Json& json) {
  json["implementation"] = choice.implementation;
  json["knobs"] = choice.knobs;
}

/// A value in a record, with the name to blame if it is of the wrong sort. The library would convert it silently.
class Field {
 public:
  Field(const Json& value, std::string name) : value_(value), name_(std::move(name)) {}

  /// Tools that go through a table write null for a field that only other records have.
  [[nodiscard]] bool has(const char* member) const { return value_.contains(member) && !value_[member].is_null(); }

  Field operator[](const char* member) const {
    require(value_.is_object(), "an object");
    if (!has(member)) throw InputError(fmt::format("the record has no value for '{}'", member), mend);
    return {value_[member], member};
  }

  [[nodiscard]] std::string text() const {
    require(value_.is_string(), "a string");
    return value_.get<std::string>();
  }

  /// Some tools write 4 as 4.0.
  [[nodiscard]] int64_t integer() const {
    constexpr double beyond = 0x1p63;
    const double real = value_.is_number() ? value_.get<double>() : beyond;
    require(std::abs(real) < beyond && real == std::floor(real), "a whole number");
    return value_.get<int64_t>();
  }

  [[nodiscard]] int count() const {
    require(integer() > 0 && integer() <= std::numeric_limits<int>::max(), "a count from 1");
    return static_cast<int>(integer());
  }

  [[nodiscard]] double milliseconds() const {
    require(value_.is_number() && value_.get<double>() >= 0, "a number of milliseconds");
    return value_.get<double>();
  }

  /// JSON has no NaN, which stands for a feature that does not apply.
  [[nodiscard]] float feature() const {
    if (value_.is_null()) return std::numeric_limits<float>::quiet_NaN();
    require(value_.is_number() && std::isfinite(value_.get<float>()), "a list of numbers");
    return value_.get<float>();
  }

  template <typename Choices>
  [[nodiscard]] auto one_of(const Choices& choices) const {
    std::string names;
    for (const auto choice : choices) {
      if (text() == name_of(choice)) return choice;
      names += fmt::format("{}'{}'", names.empty() ? "" : ", ", name_of(choice));
    }
    throw InputError(fmt::format("the field '{}' is not one of {}", name_, names), mend);
  }

  [[nodiscard]] std::vector<Field> elements() const {
    require(value_.is_array(), "a list");
    std::vector<Field> fields;
    for (const Json& element : value_) fields.emplace_back(element, name_);
    return fields;
  }

  [[nodiscard]] std::map<std::string, Field> members() const {
    require(value_.is_object(), "an object");
    std::map<std::string, Field> fields;
    for (const auto& [name, member] : value_.items()) fields.try_emplace(name, member, name);
    return fields;
  }

  void require(bool holds, const char* wanted) const {
    if (!holds) throw InputError(fmt::format("the field '{}' is not {}", name_, wanted), mend);
  }

 private:
  const Json& value_;
  std::string name_;
};

Choice read_choice(const Field& field) {
  Choice choice{.implementation = field["implementation"].text()};
  for (const auto& [name, value] : field["knobs"].members()) choice.knobs[name] = value.integer();
  return choice;
}

void read_verdict(const Field& line, Record& record) {
  for (const auto& [kernel, choice] : line["choices"].members()) record.choices[kernel] = read_choice(choice);
  if (line.has("grouping")) {
    for (const auto& [key, choice] : line["grouping"].members()) record.grouping[key] = read_choice(choice);
  }
  for (const Field& layout : line["layouts"].elements()) {
    const std::vector<Field> numbers = layout.elements();
    layout.require(numbers.size() == 3, "a list of triples");
    record.layouts.push_back({numbers[0].integer(), numbers[1].integer(), numbers[2].integer()});
  }
}

Record read_record(const Field& line) {
  if (!line.has(version_field)) throw InputError("this is JSON, but not a record of a Kiln log", mend);
  if (const int version = line[version_field].count(); version > log_version) {
    throw InputError(fmt::format("the record is from a newer Kiln: its format is version {}, and this one reads {}",
                                 version, log_version),
                     "update Kiln, or use another log");
  }
  Record record{.kind = line["kind"].one_of(kinds),
                .key = {line["kernel"].text(), line["device"].text(), line["threads"].count()},
                .target = line["target"].text(),
                .description = line["description"].text(),
                .time = line["time"].integer(),
                .outcome = line["outcome"].one_of(outcomes),
                .version = line[version_field].count()};
  if (record.kind == Record::Kind::verdict) {
    read_verdict(line, record);
  } else {
    record.choice = read_choice(line);
    record.loops = line["loops"].text();
  }
  if (line.has("core")) record.core = line["core"].text();
  if (line.has("detail")) record.detail = line["detail"].text();
  if (has_time(record.outcome)) record.ms = line["ms"].milliseconds();
  if (line.has("default_ms")) record.default_ms = line["default_ms"].milliseconds();
  if (line.has("features")) {
    for (const Field& feature : line["features"].elements()) record.features.push_back(feature.feature());
  }
  return record;
}

}  // namespace

const char* name_of(Record::Kind kind) {
  if (kind == Record::Kind::trial) return "trial";
  return kind == Record::Kind::finalist ? "finalist" : "verdict";
}

std::string describe(const KnobValues& knobs) {
  std::string text;
  for (const auto& [name, value] : knobs) text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  return text;
}

std::string describe(const Choice& choice) {
  return choice.implementation + (choice.knobs.empty() ? "" : " ") + describe(choice.knobs);
}

std::string print_record(const Record& record) {
  constexpr int time_digits = 6;
  constexpr int feature_digits = 4;
  Json json;
  json[version_field] = record.version;
  json["kind"] = name_of(record.kind);
  json["kernel"] = record.key.kernel;
  json["device"] = record.key.device;
  json["threads"] = record.key.threads;
  json["target"] = record.target;
  if (!record.core.empty()) json["core"] = record.core;
  json["description"] = record.description;
  json["time"] = record.time;
  if (record.kind == Record::Kind::verdict) {
    json["choices"] = Json::object();
    for (const auto& [kernel, choice] : record.choices) add_choice(choice, json["choices"][kernel]);
    for (const auto& [key, choice] : record.grouping) add_choice(choice, json["grouping"][key]);
    json["layouts"] = record.layouts;
  } else {
    add_choice(record.choice, json);
    json["loops"] = record.loops;
  }
  json["outcome"] = name_of(record.outcome);
  if (!record.detail.empty()) json["detail"] = record.detail;
  if (has_time(record.outcome)) json["ms"] = rounded(record.ms, time_digits);
  if (record.default_ms) json["default_ms"] = rounded(*record.default_ms, time_digits);
  for (const float feature : record.features) json["features"].push_back(rounded(feature, feature_digits));
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

std::optional<Record> parse_record(std::string_view text) {
  if (text.starts_with('[')) {
    throw InputError("this is a JSON list, but a log has one object on each line", "convert it with `jq -c '.[]'`");
  }
  try {
    const Json json = Json::parse(text);
    return read_record({json, ""});
  } catch (const Json::parse_error& error) {
    if (text.starts_with('{') && error.byte > text.size()) return std::nullopt;
    throw InputError(fmt::format("this is not valid JSON, from about character {}", error.byte),
                     "mend or delete the line, or check that this file is a log from `kiln tune`, saved as UTF-8");
  } catch (const Json::out_of_range&) {
    throw InputError("a number is too large", mend);
  }
}

}  // namespace kiln::autotune
