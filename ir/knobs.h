// The numbers in a schedule that tuning may change.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace kiln {

/// Every combination of choices gives the right answer, though not every one is feasible.
struct Knob {
  std::string name;
  std::vector<int64_t> choices;
  int64_t default_value = 0;  ///< The default, worked out from the target.
};
using KnobValues = std::map<std::string, int64_t>;

/// For a schedule that finds out its knobs as it goes. Running it once with nothing tuned lists them.
///
///   const int64_t block = knobs.ask("block", {1024, 2048, 4096}, 4096);
class Knobs {
 public:
  Knobs() = default;
  explicit Knobs(KnobValues tuned) : tuned_(std::move(tuned)) {}

  /// The tuned value if that is among the choices, and otherwise the default, which counts as one of them.
  int64_t ask(const std::string& name, std::vector<int64_t> choices, int64_t default_value);
  bool ask_whether(const std::string& name, bool by_default) { return ask(name, {0, 1}, by_default ? 1 : 0) != 0; }

  /// Those that had a choice, as they were first asked for.
  [[nodiscard]] const std::vector<Knob>& asked() const { return asked_; }

 private:
  KnobValues tuned_;
  std::vector<Knob> asked_;
};

/// `least`, twice that and so on, as far as they are below `end`.
std::vector<int64_t> doublings_below(int64_t end, int64_t least = 1);

}  // namespace kiln
