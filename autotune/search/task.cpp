#include "autotune/search/task.h"

#include <algorithm>
#include <map>
#include <memory>

#include "driver/digest.h"
#include "ir/printer.h"
#include "ir/routine.h"
#include "passes/build_loops.h"

namespace kiln::autotune {
namespace {

using Candidates = std::vector<std::pair<std::string_view, Candidate>>;

/// Adds those that a schedule asks for only when one of its switches is turned.
std::vector<Knob> with_hidden_knobs(const Layer& layer, const std::string& implementation, std::vector<Knob> knobs) {
  for (const Knob& knob : std::vector(knobs)) {
    if (knob.choices != std::vector<int64_t>{0, 1}) continue;
    const std::vector<Step> steps = layer.steps(Choice{implementation, {{knob.name, 1 - knob.default_value}}});
    for (const Knob& other : steps.back().explanation.other_knobs) {
      if (std::ranges::count(knobs, other.name, &Knob::name) == 0) knobs.push_back(other);
    }
  }
  return knobs;
}

Space space_of(const Layer& layer, const Candidates& candidates) {
  const Step step = layer.steps(std::nullopt).back();
  const Tensor& output = std::get<LaunchStep>(step.action).computation.output;
  const std::string by_default = output.is_routine() ? output.routine().name : step.explanation.implementation;
  const std::vector<Knob>& other_knobs = step.explanation.other_knobs;
  const bool is_candidate = std::ranges::count(candidates, by_default, &Candidates::value_type::first) > 0;
  Space space;
  if (!is_candidate) space.algorithms.push_back({by_default, with_hidden_knobs(layer, by_default, other_knobs)});
  for (const auto& [name, candidate] : candidates) {
    std::vector<Knob> knobs = candidate.knobs;
    if (is_candidate) knobs.insert(knobs.end(), other_knobs.begin(), other_knobs.end());
    space.algorithms.insert(name == by_default ? space.algorithms.begin() : space.algorithms.end(),
                            {std::string(name), knobs});
  }
  return space;
}

std::vector<Computation> computations_in(std::vector<Step> steps) {
  std::erase_if(steps, [](const Step& step) { return step.as<LaunchStep>() == nullptr; });
  return transformed(steps, [](Step& step) { return std::move(std::get<LaunchStep>(step.action).computation); });
}

OrRefusal<std::vector<Computation>> computations_of(const Layer& layer, const Candidates& candidates,
                                                    const Choice& choice) {
  for (const auto& [name, candidate] : candidates) {
    if (name != choice.implementation) continue;
    const OrRefusal<Implementation> implementation = candidate.implement(choice.knobs);
    if (const auto* refusal = std::get_if<Refusal>(&implementation)) return *refusal;
  }
  return computations_in(layer.steps(choice));
}

}  // namespace

OrRefusal<Point> Task::examine(const Choice& choice) const {
  const OrRefusal<std::vector<Computation>> made = computations(choice);
  if (const auto* refusal = std::get_if<Refusal>(&made)) return *refusal;
  std::vector<Stmt> nests;
  std::string text;
  std::optional<int64_t> most_tasks;
  for (const Computation& computation : std::get<std::vector<Computation>>(made)) {
    // The data decide what a routine's loops do, so the cost model is told nothing of them.
    if (computation.routine_kernel) {
      text += to_string(*computation.routine_kernel);
      continue;
    }
    most_tasks = computation.most_tasks;
    if (most_tasks) text += std::to_string(*most_tasks);
    const OrRefusal<Stmt> nest = build_loops(computation);
    if (const auto* refusal = std::get_if<Refusal>(&nest)) return *refusal;
    text += to_string(nests.emplace_back(std::get<Stmt>(nest)));
  }
  return Point{choice, features_of(nests, target, flops, most_tasks), digest_of(text)};
}

OrRefusal<Point> Task::examine_logged(const Choice& choice) const {
  if (const std::optional<std::string> objection = space.objection(choice)) return Refusal{*objection};
  return examine(space.nearest(choice));
}

Task make_task(const Layer& layer) {
  const Candidates candidates = layer.candidates();
  return {layer.key(),
          layer.description(),
          layer.target(),
          space_of(layer, candidates),
          [layer, candidates](const Choice& choice) { return computations_of(layer, candidates, choice); },
          layer.flops()};
}

Task make_task(const Section& section, const GroupedGraph& grouped, const Target& target) {
  // Most of a choice's kernels are those of other choices too.
  const auto known = std::make_shared<std::map<std::vector<size_t>, std::vector<Computation>>>();
  const auto computations = [=, &grouped](const Choice& choice) -> OrRefusal<std::vector<Computation>> {
    const OrRefusal<std::vector<Group>> groups = groups_with(choice.knobs, section, grouped, target);
    if (const auto* refusal = std::get_if<Refusal>(&groups)) return *refusal;
    std::vector<Computation> all;
    for (const Group& group : std::get<std::vector<Group>>(groups)) {
      std::vector<Computation>& own = (*known)[group.nodes];
      if (own.empty()) own = computations_in(Layer(grouped.graph, grouped.storage, group, target).steps(std::nullopt));
      all.insert(all.end(), own.begin(), own.end());
    }
    return all;
  };
  int64_t flops = 0;
  for (const size_t group : section.groups)
    flops += Layer(grouped.graph, grouped.storage, grouped.groups[group], target).flops();
  return {section.key, section.description, target, {{{section_implementation, section.knobs()}}}, computations, flops};
}

}  // namespace kiln::autotune
