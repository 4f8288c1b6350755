#include "driver/merge_launches.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "passes/lower.h"
#include "passes/merge_kernels.h"
#include "runtime/plan.h"

namespace kiln {
namespace {

/// The arena and each shared place in it are memories with even numbers, and each constant is one with an odd number.
Launch::Address address_of(const abi::Operand& location) {
  return {2 * size_t{location.index} + (runtime::is_arena(location.space) ? 0 : 1),
          static_cast<int64_t>(location.offset)};
}

abi::Operand location_of(const Launch::Address& address, Device device) {
  return {address.memory % 2 == 0 ? arena_of(device) : constants_of(device), static_cast<uint32_t>(address.memory / 2),
          static_cast<uint64_t>(address.offset)};
}

Launch launch_of(const Step& step) {
  OrRefusal<Kernel> lowered = lower("kernel", std::get<LaunchStep>(step.action).computation);
  if (const auto* refusal = std::get_if<Refusal>(&lowered))
    fail_internally("the generic schedule is infeasible: " + refusal->reason);
  Launch launch{std::get<Kernel>(std::move(lowered))};
  std::ranges::transform(step.operands, std::back_inserter(launch.addresses), address_of);
  return launch;
}

Step merged_step(std::span<const Step> wave, MergedLaunch merged, Plan& plan) {
  Step step = wave[merged.members.front()];
  std::get<LaunchStep>(step.action).kernel = std::move(merged.launch.kernel);
  if (merged.members.size() == 1) return step;

  const Device device = step.device();
  step.operands.clear();
  for (const Launch::Address& address : merged.launch.addresses) step.operands.push_back(location_of(address, device));
  if (!merged.table.empty()) {
    std::vector<Array>& constants = device == Device::gpu ? plan.gpu_constants : plan.constants;
    step.operands.push_back(operand_in(constants_of(device), constants.size()));
    constants.push_back(Array::of_integers({std::ssize(merged.table)}, merged.table));
  }
  Explanation& explanation = step.explanation;
  explanation.reason = fmt::format("{} small kernels that are independent share a launch", merged.members.size());
  explanation.output += fmt::format(" and {} more", merged.members.size() - 1);
  for (const size_t member : std::span(merged.members).subspan(1)) {
    const Explanation& other = wave[member].explanation;
    add_origins(explanation.origins, other.origins);
    if (other.implementation != explanation.implementation) explanation.implementation = "merged";
    explanation.results.insert(explanation.results.end(), other.results.begin(), other.results.end());
    explanation.flops += other.flops;
    explanation.bytes += other.bytes;
    explanation.is_work_a_bound |= other.is_work_a_bound;
  }
  return step;
}

bool joins_wave(const Step& step) { return step.as<LaunchStep>() != nullptr && step.as<LaunchStep>()->joins_wave; }

}  // namespace

void merge_launches(Plan& plan) {
  std::vector<Step> steps;
  std::vector<size_t> positions;  // Where each step's wave now begins.
  for (auto first = plan.steps.begin(); first != plan.steps.end();) {
    const std::span wave(first, std::find_if_not(first + 1, plan.steps.end(), joins_wave));
    positions.insert(positions.end(), wave.size(), steps.size());
    first += std::ssize(wave);
    if (wave.size() == 1) {
      steps.push_back(std::move(wave.front()));
      continue;
    }
    std::vector<Launch> launches;
    std::ranges::transform(wave, std::back_inserter(launches), launch_of);
    // A launch costs a CPU too little to repay one large function in place of many small ones.
    for (MergedLaunch& merged : merge_kernels(launches, /*mixes_kinds=*/wave.front().device() == Device::gpu))
      steps.push_back(merged_step(wave, std::move(merged), plan));
  }
  positions.push_back(steps.size());
  for (size_t old = 0; old < plan.steps.size(); ++old) {
    if (const auto* branch = plan.steps[old].as<BranchStep>())
      std::get<BranchStep>(steps[positions[old]].action).body = positions[old + 1 + branch->body] - positions[old] - 1;
  }
  plan.steps = std::move(steps);
}

}  // namespace kiln
