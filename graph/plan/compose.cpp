#include "graph/plan/compose.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace kiln {
namespace {

std::optional<Implementation> choose_implementation(const Workload& workload, const std::optional<Choice>& tuned,
                                                    Explanation& explanation) {
  for (const Algorithm& algorithm : algorithms_for(workload)) {
    if (tuned && tuned->implementation != algorithm.name) continue;
    const OrRefusal<Candidate> answer = algorithm.candidate(workload);
    const auto* candidate = std::get_if<Candidate>(&answer);
    KnobValues knobs = candidate ? candidate->defaults() : KnobValues{};
    if (tuned) knobs = tuned->knobs;
    OrRefusal<Implementation> result = candidate != nullptr ? candidate->implement(knobs) : std::get<Refusal>(answer);
    if (auto* refusal = std::get_if<Refusal>(&result)) {
      explanation.refused.push_back({std::string(algorithm.name), std::move(refusal->reason)});
      continue;
    }
    explanation.implementation = algorithm.name;
    if (!tuned) explanation.reason = candidate->reason;
    explanation.knobs = knobs;
    return std::get<Implementation>(std::move(result));
  }
  ensure(!tuned, "a tuned schedule is infeasible");
  return std::nullopt;
}

/// Those of its sums. Winograd's convolution needs fewer than its definition, and would seem to beat the machine's
/// peak.
std::optional<int64_t> flops_of(const Implementation& implementation) {
  int64_t flops = 0;
  for (const Tensor& stage : network_of({implementation.result})) {
    if (stage.is_reduction() && std::ranges::count(implementation.safeguards, stage) == 0) flops += count_flops(stage);
  }
  return flops > 0 ? std::optional(flops) : std::nullopt;
}

}  // namespace

Composition compose(const Graph& graph, const Group& group, std::optional<Workload> workload) {
  Composition composition;
  Explanation& explanation = composition.explanation;
  explanation = {.origins = origins_of(graph, group),
                 .implementation = generic_implementation,
                 .reason = "loops follow the strides of the loads and the store"};

  if (group.tuned) {
    explanation.reason = "tuned";
    explanation.knobs = group.tuned->knobs;
    explanation.is_tuned = true;
  }

  TensorMap stages;
  WideCause wide_cause = WideCause::none;
  std::vector<Producer*> producers;  // Those with a primitive that is still to come, last first.
  if (workload) {
    for (Producer& producer : workload->producers | std::views::reverse) {
      if (producer.primitive) producers.push_back(&producer);
    }
  }
  for (const size_t position : group.nodes) {
    const Node& original = graph.nodes[position];
    Node node = original;
    replace_inputs(node, stages);
    composition.output = node.definition;
    int64_t flops = count_flops(original.definition);
    if (node.primitive && !producers.empty()) {
      producers.back()->primitive = node.primitive;
      producers.back()->definition = node.definition;
      producers.pop_back();
    } else if (node.primitive && workload && !(group.tuned && group.tuned->implementation == generic_implementation)) {
      workload->primitive = *node.primitive;
      composition.implementation = choose_implementation(*workload, group.tuned, explanation);
      if (composition.implementation) composition.output = composition.implementation->result;
      if (composition.implementation) flops = std::min(flops, flops_of(*composition.implementation).value_or(flops));
    }
    if (node.primitive && node.primitive->wide_cause != WideCause::none) wide_cause = node.primitive->wide_cause;
    explanation.is_int8 |= node.primitive && node.primitive->accumulator;
    stages.emplace(node.value, composition.output);
    explanation.flops += flops;
  }

  if (wide_cause != WideCause::none)
    explanation.reason += fmt::format("; not in int8, because {}", describe(wide_cause));
  // Totals belong in registers, so the stage that writes memory is never the reduction itself.
  if (composition.output.is_reduction()) composition.output = copy_node(composition.output, {}).definition;
  return composition;
}

}  // namespace kiln
