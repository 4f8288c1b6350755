#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "graph/plan/plan.h"
#include "graph/plan/plan_memory.h"
#include "graph/storage.h"
#include "ir/array.h"
#include "ir/computation.h"
#include "ir/interpreter.h"
#include "runtime/abi.h"

namespace kiln {

/// In bytes. A GPU's operands, and both ends of a copy, start at a multiple of this.
constexpr int64_t gpu_operand_alignment = 64;

/// Where values lie on each device, while a plan's steps are being made. Memory is made when it is first asked for,
/// and stays alive through the step that is being built: the one after the last of `plan.steps`.
class Buffers {
 public:
  Buffers(const Graph& graph, const Storage& storage, Plan& plan);

  [[nodiscard]] const Arrays& constants() const { return constants_; }
  void add_constant(const Tensor& tensor, Array elements) { constants_.emplace(tensor, std::move(elements)); }
  /// From now on, kernels read just these constants in half.
  void narrow(std::unordered_set<Tensor> weights) { narrowed_ = std::move(weights); }
  /// The type of the value's elements in memory.
  [[nodiscard]] Type type_of(const Tensor& value) const;

  [[nodiscard]] bool has(const Tensor& value, Device device) const;
  /// The start of the memory that holds a value, which is its owner's.
  abi::Operand of(const Tensor& value, Device device);
  /// Puts an owner that has no memory yet into memory that exists.
  void settle(const Tensor& owner, Device device, const abi::Operand& place);
  abi::Operand allocate(uint64_t bytes, Device device);
  /// The memory of a reserved owner, for the step that sizes it: an output's own, or else a new buffer.
  abi::Operand reserve(const Tensor& owner);
  void keep_alive(const abi::Operand& location);

  /// The buffer starts at the value's first element, so that equal layers make equal kernels wherever they lie.
  /// On a GPU it starts at the aligned address before that.
  std::pair<Binding, abi::Operand> bind(const Tensor& value, const std::string& name, Device device);

  /// Plans the arenas, and gives the plan its memory and its final locations. A GPU's steps are sorted into waves.
  void finish(bool has_cpu_waves) &&;

 private:
  struct Memory {
    abi::Space arena;
    abi::Space constant;
    std::unordered_map<Tensor, abi::Operand>
        buffers;  ///< Until the arena is planned, an index there is into `lifetimes`.
    std::vector<Lifetime> lifetimes;
    std::vector<Array> constants;
  };

  Memory& memory_of(Device device) { return device == Device::gpu ? gpu_ : cpu_; }
  abi::Operand buffer_in_half(const Tensor& weights, Device device);
  uint64_t plan_arena(const Memory& memory);
  size_t share_reserved_buffers();

  const Storage& storage_;
  Plan& plan_;
  Arrays constants_;
  Memory cpu_{abi::Space::arena, abi::Space::constant};
  Memory gpu_{abi::Space::gpu_arena, abi::Space::gpu_constant};
  std::vector<Lifetime> reserved_;  ///< Until they share buffers, one for each reserved owner.
  std::unordered_set<Tensor> narrowed_;
  std::unordered_map<Tensor, abi::Operand> half_buffers_;
};

}  // namespace kiln
