#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/plan/make_steps.h"
#include "graph/plan/scalar_steps.h"

namespace kiln {

/// Makes the steps that compute a group's `value`: it schedules their kernels, packs weights and binds operands.
class KernelSteps {
 public:
  KernelSteps(const Graph& graph, const Storage& storage, const Target& target, Packing packing, Buffers& buffers,
              ScalarSteps& scalars, Plan& plan);

  void add_kernels(const Group& group, const Tensor& value);
  void add_routine(const Group& group, const Tensor& value);
  /// The runtime multiplies the dimensions, because their product may overflow. Each counts as at least 1, so that an
  /// index that is clamped to an empty axis stays in the buffer.
  void add_reserve(const Group& group, const Tensor& owner);

 private:
  using Scheduler = std::function<void(Schedule&)>;

  [[nodiscard]] const Target& target_of(Device device) const {
    return device == Device::gpu ? gpu_target_ : cpu_target_;
  }
  /// A routine's operands as reads of flat buffers, so that its builder can see their strides.
  std::vector<Tensor> operands_in_buffers(const Tensor& result, Device device,
                                          std::unordered_map<Tensor, abi::Operand>& buffers);
  void prepare(const std::vector<Tensor>& prepared, Device device, const Explanation& user);
  [[nodiscard]] bool packs_at_load(const Tensor& stage, const std::vector<Tensor>& prepared) const;
  /// Whether a CPU may do the group's elementwise work in float16: its sums are, or all that it reads is.
  [[nodiscard]] bool computes_in_half(const Group& group, const Explanation& explanation) const;
  /// Has the current group's kernels read the constants among `candidates` in half.
  void narrow_weights(const std::vector<Tensor>& candidates);
  /// Adds a step that computes the stage `output` into the memory of `value`, generically if there is no `scheduler`.
  void add_kernel(const Tensor& output, const Tensor& value, const Scheduler& scheduler, Device device,
                  Explanation explanation, Knobs knobs = {});
  /// Adds the extents that the tensors' offsets depend on, and brings all that a kernel reads to its device.
  std::vector<Tensor> with_extents(std::vector<Tensor> tensors, Device device);
  [[nodiscard]] Step start_step(LaunchStep launch, const Tensor& value, Explanation explanation) const;
  Binding add_parameter(const Tensor& tensor, const std::string& name, Step& step);
  void count_bytes(const Tensor& tensor, Explanation& explanation) const;
  void discount_unread_bytes(const Computation& computation, Explanation& explanation) const;

  const Graph& graph_;
  const Storage& storage_;
  const Target& gpu_target_;
  Target cpu_target_;
  Packing packing_;
  Buffers& buffers_;
  ScalarSteps& scalars_;
  std::vector<Step>& steps_;
  std::vector<Step>& packing_steps_;
  std::unordered_set<Tensor> sensitive_;
  std::unordered_set<Tensor> reserved_;
};

}  // namespace kiln
