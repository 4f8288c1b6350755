// One line of a tuning log. docs/tuning.md states the format.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "autotune/worker/experiment.h"
#include "ops/implementation.h"

namespace kiln::autotune {

/// Rises when a field changes its meaning. A new field needs no new version, because readers skip it.
constexpr int log_version = 2;

/// The kernel, device and thread count that a time was measured for.
struct Key {
  std::string kernel;  ///< A layer's key, or for a verdict a digest of the model's. In version 1, always a digest.
  std::string device;  ///< See `Machine::device`.
  int threads = 1;

  auto operator<=>(const Key&) const = default;
};

struct Record {
  enum class Kind {
    trial,     ///< One candidate of a search.
    finalist,  ///< One of a search's best, timed again in turns with the default.
    verdict,   ///< A whole model with `choices`, timed in turns with the untuned one.
  };

  Kind kind = Kind::trial;
  Key key;
  std::string target;       ///< The name of the target that it was compiled for.
  std::string description;  ///< For people, such as "conv 3x3 64->64 56x56".
  std::string core;         ///< The CPU core that the target named, if it did.
  int64_t time = 0;         ///< Seconds since 1970. `LogWriter` fills it in.

  Choice choice;      ///< Of a trial or finalist.
  std::string loops;  ///< A digest of the loop nest that it gave, by which `tune` knows to time it again.
  std::map<std::string, Choice> choices;   ///< Of a verdict: by kernel, those that the model keeps.
  std::map<std::string, Choice> grouping;  ///< Of a verdict: the placements and sections that leave their defaults.
  std::vector<std::array<int64_t, 3>> layouts;  ///< Of a verdict: a layer, and whether it reads and writes the other.

  Outcome outcome = Outcome::ok;
  std::string detail;
  double ms = 0;                     ///< If the outcome has a time.
  std::optional<double> default_ms;  ///< Of a finalist or verdict: what it took turns with.
  std::vector<float> features;       ///< Of a trial, so that it can train the cost model for other kernels.
  int version = log_version;

  bool operator==(const Record&) const = default;
};

/// How every record that Kiln writes begins. Its value is the format's version.
constexpr std::string_view record_opening = R"({"kiln_log":)";

const char* name_of(Record::Kind kind);

/// For example "rows=6 vectors=2".
std::string describe(const KnobValues& knobs);
/// For example "direct rows=6 vectors=2".
std::string describe(const Choice& choice);

/// One line of JSON, without its end.
std::string print_record(const Record& record);

/// Nothing if the text is a JSON object that stops short. Throws `InputError` for anything else that is not a record.
std::optional<Record> parse_record(std::string_view text);

}  // namespace kiln::autotune
