#include "tests/support/random_decisions.h"

#include <algorithm>

#include "graph/sections.h"
#include "passes/lower.h"

namespace kiln::test {
namespace {

void add_random_values(const std::vector<Knob>& knobs, Random& random, KnobValues& values) {
  for (const Knob& knob : knobs) values[knob.name] = random.one_in(2) ? random.pick(knob.choices) : knob.default_value;
}

}  // namespace

bool is_feasible(const Layer& layer, const Candidate& candidate, const Choice& choice) {
  if (std::holds_alternative<Refusal>(candidate.implement(choice.knobs))) return false;
  return std::ranges::none_of(layer.steps(choice), [](const Step& step) {
    return std::holds_alternative<Refusal>(lower("kernel", std::get<LaunchStep>(step.action).computation));
  });
}

Choices random_schedules(const std::vector<Layer>& layers, Random& random) {
  Choices choices;
  for (const Layer& layer : layers) {
    Choice choice{generic_implementation};
    add_random_values(layer.steps(std::nullopt).back().explanation.other_knobs, random, choice.knobs);
    if (const auto candidates = layer.candidates(); !candidates.empty()) {
      const auto [name, candidate] = random.pick(candidates);
      choice.implementation = name;
      add_random_values(candidate.knobs, random, choice.knobs);
      if (!is_feasible(layer, candidate, choice)) continue;
    }
    choices.emplace(layer.key(), choice);
  }
  return choices;
}

Choices random_grouping(const GroupedModel& model, const Target& target, Random& random) {
  Choices grouping;
  for (size_t index = 0; index < model.blocks.size() && target.gpu; ++index) {
    PlacementCosts costs;
    while (costs.seconds_saved.size() < model.blocks[index].unplaced->groups.size())
      costs.seconds_saved.push_back(random.one_in(3) ? -1 : 1);
    grouping[placement_key(model, index, target)] = cheapest_placement(model.blocks[index], costs);
  }
  for (const GroupedGraph& block : rearranged(model, {grouping}, target).blocks) {
    for (const Section& section : find_sections(block, target)) {
      Choice& choice = grouping[section.key] = {section_implementation};
      for (const Knob& knob : section.knobs()) choice.knobs[knob.name] = random.pick(knob.choices);
    }
  }
  return grouping;
}

}  // namespace kiln::test
