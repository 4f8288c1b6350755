#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "graph/passes/plan_memory.h"
#include "graph/passes/pose_problem.h"
#include "graph/program.h"

namespace kiln {

/// In bytes. A GPU's operands, and both ends of a copy, start at a multiple of this.
constexpr int64_t gpu_operand_alignment = 64;

/// Where values lie on each device, while a program's steps are being made. Memory is made when it is first asked for,
/// and stays alive through the step that is being built: the one after the last of `program.steps`.
class Homes {
 public:
  Homes(const Graph& graph, const StoragePlan& storage, Program& program);

  [[nodiscard]] const Arrays& constants() const { return constants_; }
  void add_constant(const Tensor& tensor, Array elements) { constants_.emplace(tensor, std::move(elements)); }
  /// From now on, kernels read just these constants in half.
  void narrow(std::unordered_set<Tensor> weights) { narrowed_ = std::move(weights); }
  /// The type of the value's elements in memory.
  [[nodiscard]] Type type_of(const Tensor& value) const;

  [[nodiscard]] bool has(const Tensor& value, Device device) const;
  /// The start of the memory that holds a value, which is its owner's.
  Location of(const Tensor& value, Device device);
  /// Puts an owner that has no memory yet into memory that exists.
  void settle(const Tensor& owner, Device device, const Location& home);
  Location allocate(uint64_t bytes, Device device);
  /// The memory of a reserved owner, for the step that sizes it: an output's own, or else a new buffer.
  Location reserve(const Tensor& owner);
  void keep_alive(const Location& location);

  /// The buffer starts at the value's first element, so that equal layers make equal kernels wherever they lie.
  /// On a GPU it starts at the aligned address before that.
  std::pair<Binding, Location> bind(const Tensor& value, const std::string& name, Device device);

  /// Plans the arenas, and gives the program its memory and its final locations.
  void finish() &&;

 private:
  struct Memory {
    Location::Space arena;
    Location::Space constant;
    std::unordered_map<Tensor, Location> homes;  ///< Until the arena is planned, an index there is into `lifetimes`.
    std::vector<Lifetime> lifetimes;
    std::vector<Array> constants;
  };

  Memory& memory_of(Device device) { return device == Device::gpu ? gpu_ : cpu_; }
  Location home_in_half(const Tensor& weights);
  uint64_t plan_arena(const Memory& memory);
  size_t share_reserved_buffers();

  const StoragePlan& storage_;
  Program& program_;
  Arrays constants_;
  Memory cpu_{Location::Space::arena, Location::Space::constant};
  Memory gpu_{Location::Space::gpu_arena, Location::Space::gpu_constant};
  std::vector<Lifetime> reserved_;  ///< Until they share buffers, one for each reserved owner.
  std::unordered_set<Tensor> narrowed_;
  std::unordered_map<Tensor, Location> half_homes_;
};

}  // namespace kiln
