#include "graph/plan/buffers.h"

#include <algorithm>

#include "graph/passes/choose_precision.h"
#include "graph/plan/order_in_waves.h"
#include "ir/tape.h"
#include "ops/implementations/tiling.h"

namespace kiln {

Buffers::Buffers(const Graph& graph, const Storage& storage, Plan& plan)
    : storage_(storage), plan_(plan), constants_(graph.constants) {
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    cpu_.buffers[graph.inputs[i].value] = operand_in(abi::Space::input, i);
  for (size_t i = 0; i < graph.outputs.size(); ++i)
    cpu_.buffers[graph.outputs[i].value] = operand_in(abi::Space::output, i);
}

Type Buffers::type_of(const Tensor& value) const {
  return narrowed_.contains(value) ? float16 : storage_.type_of(value);
}

bool Buffers::has(const Tensor& value, Device device) const {
  return (device == Device::gpu ? gpu_ : cpu_).buffers.contains(storage_.places.of(value).owner);
}

abi::Operand Buffers::of(const Tensor& value, Device device) {
  const Tensor owner = storage_.places.of(value).owner;
  Memory& memory = memory_of(device);
  const auto [entry, is_new] = memory.buffers.try_emplace(owner);
  abi::Operand& place = entry->second;
  if (is_new && constants_.contains(owner)) {
    place = operand_in(memory.constant, memory.constants.size());
    memory.constants.push_back(constants_.at(owner));
  } else if (is_new) {
    place = allocate(storage_.layouts.of(owner).elements(owner) * storage_.type_of(owner).bytes(), device);
  }
  keep_alive(place);
  return place;
}

void Buffers::settle(const Tensor& owner, Device device, const abi::Operand& place) {
  memory_of(device).buffers.try_emplace(owner, place);
}

abi::Operand Buffers::allocate(uint64_t bytes, Device device) {
  Memory& memory = memory_of(device);
  memory.lifetimes.push_back({bytes, plan_.steps.size(), plan_.steps.size()});
  return operand_in(memory.arena, memory.lifetimes.size() - 1);
}

abi::Operand Buffers::reserve(const Tensor& owner) {
  if (!has(owner, Device::cpu)) {
    settle(owner, Device::cpu, operand_in(abi::Space::reserved, reserved_.size()));
    reserved_.push_back({.first = plan_.steps.size()});
  }
  return of(owner, Device::cpu);
}

void Buffers::keep_alive(const abi::Operand& location) {
  if (location.space == abi::Space::reserved) reserved_[location.index].last = plan_.steps.size();
  for (Memory* memory : {&cpu_, &gpu_}) {
    if (location.space == memory->arena) memory->lifetimes[location.index].last = plan_.steps.size();
  }
}

std::pair<Binding, abi::Operand> Buffers::bind(const Tensor& value, const std::string& name, Device device) {
  const auto offset_in_owner = storage_.offsets_of(value);
  const Type type = type_of(value);
  int64_t start = offset_in_owner(Index(value.rank(), 0)).range().min;
  if (device == Device::gpu) start -= start % (gpu_operand_alignment / type.bytes());
  const Tensor owner = storage_.places.of(value).owner;
  // The ranges do not know that a part with a run-time origin ends inside its owner.
  const int64_t last =
      std::min(offset_in_owner(axes_for(value.shape())).range().max, storage_.layouts.of(owner).elements(owner) - 1);
  const int64_t end = value.element_capacity() == 0 ? start : last + 1;

  abi::Operand location = narrowed_.contains(value) ? buffer_in_half(value, device) : of(value, device);
  location.offset += static_cast<uint64_t>(start * type.bytes());
  const Tensor buffer =
      type == value.type() ? buffer_for(value, name, end - start) : placeholder(name, type, {end - start});
  return {{buffer, [=](const Index& index) { return offset_in_owner(index) - start; }}, location};
}

void Buffers::finish(bool has_cpu_waves) && {
  order_in_waves(plan_.steps, Device::gpu, gpu_.lifetimes);
  if (has_cpu_waves) order_in_waves(plan_.steps, Device::cpu, cpu_.lifetimes);
  plan_.arena_bytes = plan_arena(cpu_);
  plan_.gpu_arena_bytes = plan_arena(gpu_);
  plan_.reserved_buffers = share_reserved_buffers();
  plan_.constants = std::move(cpu_.constants);
  plan_.gpu_constants = std::move(gpu_.constants);
}

/// Apart from its place in float32, because another kernel may read the same constant as something other than weights.
abi::Operand Buffers::buffer_in_half(const Tensor& weights, Device device) {
  Memory& memory = memory_of(device);
  const auto [entry, is_new] = half_buffers_.try_emplace(weights, operand_in(memory.constant, memory.constants.size()));
  if (is_new) memory.constants.push_back(to_half(constants_.at(weights)));
  return entry->second;
}

uint64_t Buffers::plan_arena(const Memory& memory) {
  const ArenaPlan arena = plan_memory(memory.lifetimes);
  plan_.for_each_operand([&](abi::Operand& operand) {
    if (operand.space == memory.arena)
      operand = {memory.arena, operand.index + 1, arena.offsets[operand.index] + operand.offset};
  });
  return arena.bytes;
}

/// Reserved buffers with disjoint lifetimes share a slot. They are planned like an arena of equal sizes.
size_t Buffers::share_reserved_buffers() {
  for (Lifetime& lifetime : reserved_) lifetime.bytes = cache_line_bytes;
  const ArenaPlan plan = plan_memory(reserved_);
  plan_.for_each_operand([&](abi::Operand& operand) {
    if (operand.space == abi::Space::reserved)
      operand = operand_in(operand.space, plan.offsets[operand.index] / cache_line_bytes);
  });
  return plan.bytes / cache_line_bytes;
}

}  // namespace kiln
