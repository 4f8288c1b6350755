#include "autotune/tune_placement.h"

#include <algorithm>

#include "autotune/trial/comparable_part.h"

namespace kiln::autotune {
namespace {

constexpr double profile_seconds = 0.5;
/// Of the model's time, for all that may move.
constexpr double least_movable_share = 0.02;

struct Totals {
  double launches = 0;
  double transfers = 0;
  double bytes = 0;
  double transfer_ms = 0;
  double gap_ms = 0;  ///< What a run takes beyond its steps: enqueuing them, and waiting for the device.
};

Totals totals_of(const Build& build, const Measurement& profile) {
  Totals totals{.gap_ms = profile.median_ms};
  for (size_t step = 0; step < build.steps.size(); ++step) {
    totals.gap_ms -= profile.step_ms[step];
    totals.launches += build.steps[step].is_gpu_launch ? 1 : 0;
    if (!build.steps[step].is_transfer) continue;
    totals.transfers += 1;
    totals.bytes += static_cast<double>(build.steps[step].bytes);
    totals.transfer_ms += profile.step_ms[step];
  }
  totals.gap_ms = std::max(totals.gap_ms, 0.0);
  return totals;
}

Decisions placed_by(const GroupedModel& model, const Target& target,
                    const std::function<PlacementCosts(const GroupedGraph&)>& costs) {
  Decisions decisions;
  for (size_t block = 0; block < model.blocks.size(); ++block) {
    if (const GroupedGraph& own = model.blocks[block]; own.unplaced)
      decisions.grouping[placement_key(model, block, target)] = cheapest_placement(own, costs(own));
  }
  return decisions;
}

Decisions all_on(Device device, const GroupedModel& model, const Target& target) {
  return placed_by(model, target, [&](const GroupedGraph& block) {
    return PlacementCosts{std::vector<double>(block.unplaced->groups.size(), device == Device::gpu ? 1 : -1)};
  });
}

bool has_fallbacks_by_estimate(const GroupedModel& model) {
  return std::ranges::any_of(model.blocks, [](const GroupedGraph& block) {
    return std::ranges::count(block.groups, Fallback::costly_copies, &Group::fallback) > 0;
  });
}

bool is_worth_measuring(const ModelTimer& timer, const Decisions& on_cpu, const Target& target) {
  std::vector<Tensor> movable;
  for (const GroupedGraph& block : rearranged(timer.model(), on_cpu, target).blocks) {
    for (const Group& group : block.groups) {
      // A group that only makes an output follows its operand.
      if (group.fallback == Fallback::faster_on_cpu && !origins_of(block.graph, group).empty())
        movable.push_back(block.graph.nodes[group.root()].value);
    }
  }
  return timer.base().ms_of(movable, timer.base_profile()) > least_movable_share * timer.base_profile().median_ms;
}

}  // namespace

PlacementCosts measured_costs(const GroupedGraph& block, const Build& on_gpu, const Measurement& gpu_profile,
                              const Build& on_cpu, const Measurement& cpu_profile) {
  // The first build has mostly launches, so its gap prices those. What the second's leaves over is its transfers'.
  const Totals first = totals_of(on_gpu, gpu_profile);
  const Totals second = totals_of(on_cpu, cpu_profile);
  const double launch_ms = first.gap_ms / std::max(first.launches + first.transfers, 1.0);
  const double wait_ms = std::max(second.gap_ms - launch_ms * second.launches, 0.0) / std::max(second.transfers, 1.0);
  PlacementCosts costs{.seconds_for_transfer = wait_ms / 1e3,
                       .seconds_for_byte = second.transfer_ms / 1e3 / std::max(second.bytes, 1.0)};
  for (const Group& group : block.unplaced->groups) {
    const std::span result(&block.unplaced->graph.nodes[group.root()].value, 1);
    const double gpu_ms = on_gpu.ms_of(result, gpu_profile);
    costs.seconds_saved.push_back((on_cpu.ms_of(result, cpu_profile) - (gpu_ms > 0 ? gpu_ms + launch_ms : 0)) / 1e3);
  }
  return costs;
}

void tune_placement(ModelTimer& timer, Context& context, double deadline) {
  const GroupedModel& model = timer.model();
  const Decisions on_cpu = all_on(Device::cpu, model, context.target);
  const bool has_own_first = has_fallbacks_by_estimate(model);
  if (context.budget.until(deadline) < (has_own_first ? 3 : 2) * timer.seconds_for_profile() ||
      !is_worth_measuring(timer, on_cpu, context.target))
    return;

  const ModelTimer::Race race{profile_seconds, true, has_comparable_outputs(model)};
  std::vector<Build> builds = {timer.build(on_cpu)};
  if (has_own_first) builds.push_back(timer.build(all_on(Device::gpu, model, context.target)));
  std::vector<Measurement> profiles = timer.race(timer.base(), builds, race);
  if (!std::ranges::all_of(profiles, &Measurement::has_time) || Budget::is_interrupted()) return;

  Decisions cheapest = placed_by(model, context.target, [&](const GroupedGraph& block) {
    return measured_costs(block, has_own_first ? builds[1] : timer.base(), profiles[has_own_first ? 2 : 0], builds[0],
                          profiles[1]);
  });
  if (context.budget.until(deadline) > timer.seconds_for_profile() &&
      std::ranges::count(builds, cheapest, &Build::decisions) == 0 &&
      (has_own_first || cheapest != all_on(Device::gpu, model, context.target))) {
    builds.push_back(timer.build(std::move(cheapest)));
    profiles = timer.race(timer.base(), builds, race);
  }
  size_t leader = 0;
  for (size_t i = 1; i < profiles.size(); ++i) {
    if (compare(profiles[i], profiles[leader]).wins) leader = i;
  }
  if (leader > 0) timer.improve_base(builds[leader - 1], profiles[leader], profiles.front());
}

}  // namespace kiln::autotune
