// What the graph passes make of a model: a list of steps, ready to be lowered.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/graph.h"
#include "ir/array.h"
#include "ir/computation.h"
#include "ops/implementation.h"
#include "runtime/abi.h"

namespace kiln {

/// What a step is and why, for people.
struct Explanation {
  struct Refused {
    std::string implementation;
    std::string reason;
  };

  std::vector<Origin> origins;
  std::string implementation;
  std::string reason;
  KnobValues knobs;
  std::vector<Knob> other_knobs;  ///< Those that it could be tuned by, apart from its implementation's.
  std::vector<Tensor> results;    ///< The values of the groups that it serves.
  std::vector<Refused> refused;
  std::string output;
  int64_t flops = 0;
  int64_t bytes = 0;  ///< Read and written, counting each element once.
  Fallback fallback = Fallback::none;
  bool is_tuned = false;
  Precision arithmetic = Precision::fp32;  ///< Of a CPU's float sums.
  bool is_int8 = false;                    ///< Its sums are of bytes.
  bool is_work_a_bound = false;  ///< The data decide how much it does, and `flops` and `bytes` are for its capacity.
  bool is_range_check = false;   ///< It serves `check_half_range`. There are many, so tables leave them out.
};

// `abi::StepKind` lists each kind's operands, and says what a unit of bytes is.

struct LaunchStep {
  Computation computation;  ///< It has a parameter for each operand.
  Device device = Device::cpu;
  bool may_share_launch = false;  ///< It is a routine's kernel, or has the generic schedule.
  bool joins_wave = false;        ///< It may run at the same time as the step before. See `order_in_waves`.
  std::optional<Kernel> kernel;   ///< If set, it is finished, and takes the operands in place of the computation.
};

struct CheckStep {
  std::string message;
};

struct CopyStep {
  uint64_t most_bytes = 0;
  uint64_t unit_bytes = 0;
};

struct ReserveStep {
  std::string subject;  ///< What needs the room, for a message.
  uint64_t unit_bytes = 0;
};

struct AppendStep {
  std::string subject;
  uint64_t most_bytes = 0;  ///< That the destination holds.
  uint64_t unit_bytes = 0;
};

struct BranchStep {
  bool is_loop = false;
  size_t body = 0;  ///< How many of the following steps belong to it.
};

struct Step {
  std::variant<LaunchStep, CheckStep, CopyStep, ReserveStep, AppendStep, BranchStep> action;
  /// A constant's index is into the plan's list. In an arena, an index other than 0 tells allocations apart.
  std::vector<abi::Operand> operands;
  Explanation explanation;

  /// Null if it is of another kind.
  template <typename Action>
  [[nodiscard]] Action* as() {
    return std::get_if<Action>(&action);
  }
  template <typename Action>
  [[nodiscard]] const Action* as() const {
    return std::get_if<Action>(&action);
  }

  /// Whether it is a copy to or from the GPU.
  [[nodiscard]] bool is_transfer() const {
    return as<CopyStep>() != nullptr && is_on_gpu(operands[0].space) != is_on_gpu(operands[1].space);
  }
  /// Where a kernel runs, or a copy arrives.
  [[nodiscard]] Device device() const {
    if (const auto* launch = as<LaunchStep>()) return launch->device;
    return is_on_gpu(operands[0].space) ? Device::gpu : Device::cpu;
  }
};

/// The buffers among a kernel's parameters that it stores to.
std::vector<Tensor> written_parameters(const Computation& computation);

constexpr abi::Space arena_of(Device device) {
  return device == Device::gpu ? abi::Space::gpu_arena : abi::Space::arena;
}
constexpr abi::Space constants_of(Device device) {
  return device == Device::gpu ? abi::Space::gpu_constant : abi::Space::constant;
}

/// The start of an input, an output, a constant or a reserved buffer.
inline abi::Operand operand_in(abi::Space space, size_t index) { return {space, static_cast<uint32_t>(index)}; }

/// When constant weights get the form that their kernels read.
enum class Packing : uint8_t {
  done,     ///< By the compiler.
  at_load,  ///< By `Plan::packing_steps` where that form is larger, and otherwise by the compiler.
  skipped,  ///< Never: the packed arrays are left empty, for whoever wants only the kernels.
};

struct Plan {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// For each output and dimension that is not constant: an int64 on the CPU that holds it once the steps have run.
  std::vector<std::vector<std::optional<abi::Operand>>> output_extents;
  std::vector<Step> steps;
  std::vector<Array> constants;  ///< In order of first use, so that weights stream from consecutive addresses.
  uint64_t arena_bytes = 0;
  std::vector<Array> gpu_constants;
  uint64_t gpu_arena_bytes = 0;
  /// CPU launches that run once, when the module is loaded. Their operands are constants of either device. Each writes
  /// its first, whose array is ignored.
  std::vector<Step> packing_steps;
  size_t reserved_buffers = 0;  ///< Without those of reserved outputs, which steps size where they lie.

  Precision precision = Precision::fp32;

  /// Visits the operands of both lists of steps, and the outputs' extents.
  void for_each_operand(const std::function<void(abi::Operand&)>& visitor);
};

}  // namespace kiln
