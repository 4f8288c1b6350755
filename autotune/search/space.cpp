#include "autotune/search/space.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace kiln::autotune {
namespace {

using AlgorithmKnobs = Space::AlgorithmKnobs;

bool one_in(uint64_t count, Random& random) { return random() % count == 0; }

template <typename T>
const T& any_of(const std::vector<T>& items, Random& random) {
  return items[random() % items.size()];
}

const AlgorithmKnobs* find_algorithm(const Space& space, const std::string& implementation) {
  const auto found = std::ranges::find(space.algorithms, implementation, &AlgorithmKnobs::implementation);
  return found == space.algorithms.end() ? nullptr : &*found;
}

/// Knobs that `model` lacks take their defaults.
Choice imitate(const AlgorithmKnobs& algorithm, const KnobValues& model) {
  Choice choice{algorithm.implementation};
  for (const Knob& knob : algorithm.knobs) {
    const int64_t wanted = model.contains(knob.name) ? model.at(knob.name) : knob.default_value;
    choice.knobs[knob.name] =
        std::ranges::min(knob.choices, {}, [&](int64_t value) { return std::abs(value - wanted); });
  }
  return choice;
}

int64_t step_from(int64_t value, const Knob& knob, Random& random) {
  const std::vector<int64_t>& choices = knob.choices;
  if (choices.size() == 1 || one_in(3, random)) return any_of(choices, random);
  const auto at = std::ranges::find(choices, value);
  const bool goes_up = at == choices.begin() || (at + 1 != choices.end() && one_in(2, random));
  return goes_up ? at[1] : at[-1];
}

}  // namespace

Choice Space::default_choice() const { return imitate(algorithms.front(), {}); }

double Space::size() const {
  double total = 0;
  for (const AlgorithmKnobs& algorithm : algorithms) {
    double combinations = 1;
    for (const Knob& knob : algorithm.knobs) combinations *= static_cast<double>(knob.choices.size());
    total += combinations;
  }
  return total;
}

std::optional<std::string> Space::objection(const Choice& choice) const {
  const AlgorithmKnobs* algorithm = find_algorithm(*this, choice.implementation);
  if (algorithm == nullptr) return fmt::format("the implementation '{}' is not offered", choice.implementation);
  for (const auto& [name, value] : choice.knobs) {
    const auto knob = std::ranges::find(algorithm->knobs, name, &Knob::name);
    if (knob == algorithm->knobs.end()) return fmt::format("there is no knob '{}'", name);
    if (std::ranges::count(knob->choices, value) == 0) return fmt::format("{}={} is not offered", name, value);
  }
  return std::nullopt;
}

Choice Space::sample(Random& random) const {
  const AlgorithmKnobs& algorithm = any_of(algorithms, random);
  Choice choice{algorithm.implementation};
  for (const Knob& knob : algorithm.knobs) choice.knobs[knob.name] = any_of(knob.choices, random);
  return choice;
}

Choice Space::mutate(const Choice& parent, Random& random) const {
  const AlgorithmKnobs& algorithm =
      one_in(8, random) ? any_of(algorithms, random) : *find_algorithm(*this, parent.implementation);
  Choice child = imitate(algorithm, parent.knobs);
  if (algorithm.knobs.empty()) return child;
  do {
    const Knob& knob = any_of(algorithm.knobs, random);
    child.knobs[knob.name] = step_from(child.knobs[knob.name], knob, random);
  } while (one_in(2, random));
  return child;
}

Choice Space::cross(const Choice& first, const Choice& second, Random& random) const {
  KnobValues mixed = first.knobs;
  for (const auto& [name, value] : second.knobs) {
    if (one_in(2, random)) mixed[name] = value;
  }
  return imitate(*find_algorithm(*this, first.implementation), mixed);
}

Choice Space::nearest(const Choice& foreign) const {
  const AlgorithmKnobs* algorithm = find_algorithm(*this, foreign.implementation);
  return imitate(algorithm != nullptr ? *algorithm : algorithms.front(), foreign.knobs);
}

}  // namespace kiln::autotune
