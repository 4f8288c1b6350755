#include "graph/passes/homes.h"

#include <algorithm>

#include "ops/implementations/tiling.h"

#include "graph/passes/order_in_waves.h"

namespace kiln {

Homes::Homes(const Graph& graph, const StoragePlan& storage, Program& program)
    : storage_(storage), program_(program), constants_(graph.constants) {
  for (size_t i = 0; i < graph.inputs.size(); ++i) cpu_.homes[graph.inputs[i].value] = {Location::Space::input, i};
  for (size_t i = 0; i < graph.outputs.size(); ++i) cpu_.homes[graph.outputs[i].value] = {Location::Space::output, i};
}

Type Homes::type_of(const Tensor& value) const { return narrowed_.contains(value) ? float16 : storage_.type_of(value); }

bool Homes::has(const Tensor& value, Device device) const {
  return (device == Device::gpu ? gpu_ : cpu_).homes.contains(storage_.places.of(value).owner);
}

Location Homes::of(const Tensor& value, Device device) {
  const Tensor owner = storage_.places.of(value).owner;
  Memory& memory = memory_of(device);
  const auto [entry, is_new] = memory.homes.try_emplace(owner);
  Location& home = entry->second;
  if (is_new && constants_.contains(owner)) {
    home = {memory.constant, memory.constants.size()};
    memory.constants.push_back(constants_.at(owner));
  } else if (is_new) {
    home = allocate(storage_.layouts.of(owner).elements(owner) * storage_.type_of(owner).bytes(), device);
  }
  keep_alive(home);
  return home;
}

void Homes::settle(const Tensor& owner, Device device, const Location& home) {
  memory_of(device).homes.try_emplace(owner, home);
}

Location Homes::allocate(uint64_t bytes, Device device) {
  Memory& memory = memory_of(device);
  memory.lifetimes.push_back({bytes, program_.steps.size(), program_.steps.size()});
  return {memory.arena, memory.lifetimes.size() - 1};
}

Location Homes::reserve(const Tensor& owner) {
  if (!has(owner, Device::cpu)) {
    settle(owner, Device::cpu, {Location::Space::reserved, reserved_.size()});
    reserved_.push_back({.first = program_.steps.size()});
  }
  return of(owner, Device::cpu);
}

void Homes::keep_alive(const Location& location) {
  if (location.space == Location::Space::reserved) reserved_[location.index].last = program_.steps.size();
  for (Memory* memory : {&cpu_, &gpu_}) {
    if (location.space == memory->arena) memory->lifetimes[location.index].last = program_.steps.size();
  }
}

std::pair<Binding, Location> Homes::bind(const Tensor& value, const std::string& name, Device device) {
  const auto offset_in_owner = storage_.offsets_of(value);
  const Type type = type_of(value);
  int64_t start = offset_in_owner(Index(value.rank(), 0)).range().min;
  if (device == Device::gpu) start -= start % (gpu_operand_alignment / type.bytes());
  const Tensor owner = storage_.places.of(value).owner;
  // The ranges do not know that a part with a run-time origin ends inside its owner.
  const int64_t last =
      std::min(offset_in_owner(axes_for(value.shape())).range().max, storage_.layouts.of(owner).elements(owner) - 1);
  const int64_t end = value.element_capacity() == 0 ? start : last + 1;

  Location location = narrowed_.contains(value) ? home_in_half(value) : of(value, device);
  location.offset += static_cast<uint64_t>(start * type.bytes());
  const Tensor buffer =
      type == value.type() ? buffer_for(value, name, end - start) : placeholder(name, type, {end - start});
  return {{buffer, [=](const Index& index) { return offset_in_owner(index) - start; }}, location};
}

void Homes::finish() && {
  order_in_waves(program_.steps, gpu_.lifetimes);
  program_.arena_bytes = plan_arena(cpu_);
  program_.gpu_arena_bytes = plan_arena(gpu_);
  program_.reserved_buffers = share_reserved_buffers();
  program_.constants = std::move(cpu_.constants);
  program_.gpu_constants = std::move(gpu_.constants);
}

/// Apart from its home in float32, because another kernel may read the same constant as something other than weights.
Location Homes::home_in_half(const Tensor& weights) {
  const auto [entry, is_new] = half_homes_.try_emplace(weights, Location{gpu_.constant, gpu_.constants.size()});
  if (is_new) gpu_.constants.push_back(to_half(constants_.at(weights)));
  return entry->second;
}

uint64_t Homes::plan_arena(const Memory& memory) {
  const ArenaPlan arena = plan_memory(memory.lifetimes);
  const auto resolve = [&](Location& location) {
    if (location.space == memory.arena) location = {memory.arena, 0, arena.offsets[location.index] + location.offset};
  };
  for (Step& step : program_.steps) std::ranges::for_each(step.operands, resolve);
  for (auto& extents : program_.output_extents) {
    for (std::optional<Location>& extent : extents) {
      if (extent) resolve(*extent);
    }
  }
  return arena.bytes;
}

/// They are planned like an arena in which everything has one size.
size_t Homes::share_reserved_buffers() {
  for (Lifetime& lifetime : reserved_) lifetime.bytes = cache_line_bytes;
  const ArenaPlan plan = plan_memory(reserved_);
  for (Step& step : program_.steps) {
    for (Location& operand : step.operands) {
      if (operand.space == Location::Space::reserved) operand.index = plan.offsets[operand.index] / cache_line_bytes;
    }
  }
  return plan.bytes / cache_line_bytes;
}

}  // namespace kiln
