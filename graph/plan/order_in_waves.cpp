#include "graph/plan/order_in_waves.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>

namespace kiln {
namespace {

/// A kernel that writes more keeps a GPU busy for longer than a launch takes. On a CPU it seldom has only one task.
constexpr uint64_t most_written_bytes(Device device) { return uint64_t{1} << (device == Device::gpu ? 20 : 17); }

/// What a kernel does to one operand in the arena.
struct ArenaAccess {
  size_t allocation = 0;
  uint64_t begin = 0;
  uint64_t end = 0;
  bool reads = false;
  bool writes = false;
};

std::vector<ArenaAccess> accesses_of(const LaunchStep& launch, const std::vector<abi::Operand>& operands) {
  const Computation& computation = launch.computation;
  const std::vector<Tensor> written = written_parameters(computation);
  std::vector<ArenaAccess> accesses;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].space != arena_of(launch.device)) continue;
    const Tensor& buffer = computation.parameters[i];
    const bool writes = std::ranges::count(written, buffer) > 0;
    const auto is_in_buffer = [&](const auto& bound) { return bound.second.buffer == buffer; };
    const bool reads =
        !writes || computation.routine_kernel || std::ranges::count_if(computation.bindings, is_in_buffer) > 1;
    const auto bytes = static_cast<uint64_t>(buffer.element_capacity() * buffer.type().bytes());
    accesses.push_back({operands[i].index, operands[i].offset, operands[i].offset + bytes, reads, writes});
  }
  return accesses;
}

/// Two kernels that only write to one allocation fill different parts of a join.
bool conflict(const ArenaAccess& a, const ArenaAccess& b) {
  return a.begin < b.end && b.begin < a.end && ((a.writes && b.reads) || (a.reads && b.writes));
}

/// Empty unless the step is a small kernel on the device. Those with an implementation of their own are never small.
std::vector<ArenaAccess> accesses_if_small(const Step& step, Device device) {
  const auto* launch = step.as<LaunchStep>();
  if (launch == nullptr || launch->device != device || !launch->may_share_launch) return {};
  // A CPU's overflow flag belongs to a whole kernel, and must name one node.
  if (device == Device::cpu && launch->computation.half.narrows) return {};
  std::vector<ArenaAccess> accesses = accesses_of(*launch, step.operands);
  const auto is_large = [&](const ArenaAccess& each) {
    return each.writes && each.end - each.begin > most_written_bytes(device);
  };
  const auto is_planned = [&](const abi::Operand& operand) {
    return operand.space == arena_of(device) || operand.space == constants_of(device);
  };
  const bool is_small = std::ranges::none_of(accesses, is_large) && std::ranges::all_of(step.operands, is_planned);
  return is_small ? accesses : std::vector<ArenaAccess>();
}

/// Positions in a run of steps.
using Wave = std::vector<size_t>;

/// Each step goes into the first wave after all that it depends on.
std::vector<Wave> sort_into_waves(std::span<const Step> run, Device device) {
  std::vector<Wave> waves;
  std::unordered_map<size_t, std::vector<std::pair<ArenaAccess, size_t>>> earlier;
  for (size_t position = 0; position < run.size(); ++position) {
    const std::vector<ArenaAccess> accesses = accesses_if_small(run[position], device);
    size_t wave = 0;
    for (const ArenaAccess& access : accesses) {
      for (const auto& [other, its_wave] : earlier[access.allocation]) {
        if (conflict(access, other)) wave = std::max(wave, its_wave + 1);
      }
    }
    for (const ArenaAccess& access : accesses) earlier[access.allocation].emplace_back(access, wave);
    waves.resize(std::max(waves.size(), wave + 1));
    waves[wave].push_back(position);
  }
  return waves;
}

/// A CPU merges only equal kernels, and only if together they repay waking a core. The rest get a wave each.
std::vector<Wave> split_for_cpu(std::span<const Step> run, const std::vector<Wave>& waves) {
  constexpr int64_t least_bytes = 1 << 17;
  std::vector<Wave> parts;
  for (const Wave& wave : waves) {
    std::map<std::pair<std::string, std::string>, Wave> alike;
    for (const size_t step : wave)
      alike[{run[step].explanation.implementation, run[step].explanation.output}].push_back(step);
    for (const Wave& part : alike | std::views::values) {
      int64_t bytes = 0;
      for (const size_t step : part) bytes += run[step].explanation.bytes;
      if (bytes >= least_bytes) {
        parts.push_back(part);
      } else {
        for (const size_t step : part) parts.push_back({step});
      }
    }
  }
  return parts;
}

void reorder_run(std::span<Step> steps, size_t begin, size_t end, Device device, std::vector<Lifetime>& lifetimes) {
  const std::span<Step> slots = steps.subspan(begin, end - begin);
  std::vector<Wave> waves = sort_into_waves(slots, device);
  if (device == Device::cpu) waves = split_for_cpu(slots, waves);
  if (waves.size() == slots.size()) return;

  std::vector<Step> run(std::make_move_iterator(slots.begin()), std::make_move_iterator(slots.end()));
  const auto for_lifetimes = [&](const Step& step, const auto& update) {
    for (const abi::Operand& operand : step.operands) {
      if (operand.space == arena_of(device)) update(lifetimes[operand.index]);
    }
  };
  for (const Step& step : run) {
    for_lifetimes(step, [&](Lifetime& lifetime) {
      if (begin <= lifetime.first && lifetime.first < end) lifetime.first = end;
      if (begin <= lifetime.last && lifetime.last < end) lifetime.last = begin;
    });
  }
  size_t position = begin;
  for (const Wave& wave : waves) {
    const size_t first = position;
    for (const size_t member : wave) {
      Step& step = run[member];
      for_lifetimes(step, [&](Lifetime& lifetime) {
        lifetime.first = std::min(lifetime.first, first);
        lifetime.last = std::max(lifetime.last, first + wave.size() - 1);
      });
      std::get<LaunchStep>(step.action).joins_wave = position > first;
      steps[position++] = std::move(step);
    }
  }
}

}  // namespace

void order_in_waves(std::span<Step> steps, Device device, std::vector<Lifetime>& lifetimes) {
  // Sorting a run, and planning memory for its waves, take the square of its length.
  const size_t longest_run = device == Device::cpu ? 1024 : steps.size();
  for (size_t begin = 0, end = 0; begin < steps.size(); begin = end = std::max(end, begin + 1)) {
    while (end < std::min(begin + longest_run, steps.size()) && !accesses_if_small(steps[end], device).empty()) ++end;
    if (end - begin > 1) reorder_run(steps, begin, end, device, lifetimes);
  }
}

}  // namespace kiln
