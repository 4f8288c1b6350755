// All that lowering needs to make a kernel: what to compute, where its tensors lie, and in what order.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/schedule.h"
#include "ir/stmt.h"

namespace kiln {

/// Where a tensor's elements lie in a buffer. Definitions use logical indices only, so a layout is just a binding.
/// The buffer of a float32 tensor may hold float16, which loads and stores convert.
struct Binding {
  Tensor buffer;
  std::function<Expr(const Index&)> offset;
};
using Bindings = std::unordered_map<Tensor, Binding>;

/// Binds a tensor to a new buffer, densely and in row-major order.
Binding dense_binding(const Tensor& tensor);

/// How a kernel goes beyond its stages in using float16, as `--precision fp16` allows.
struct HalfUse {
  bool narrows = false;              ///< Some of its float32 values become float16, and so may overflow.
  bool has_half_epilogues = false;   ///< Short arithmetic on float16 values need not widen them.
  Tensor is_in_range;                ///< If defined: a parameter of one bool, to make false after an overflow.
  bool has_overflow_status = false;  ///< The processor notes overflows, so the kernel need not compare its values.
};

struct Computation {
  Tensor output;
  Schedule schedule;
  Bindings bindings;                     ///< Of the output and of every input. A bound stage is read, not computed.
  std::vector<Tensor> parameters;        ///< The bindings' buffers, in the order that the kernel takes them.
  std::optional<Kernel> routine_kernel;  ///< If `output` is a routine's: one of its kernels, in place of a schedule.
  Tensor restated;  ///< If a scheduler has replaced `output`: the original, by which other kernels know it.
  bool may_flush_denormals = false;  ///< See `Kernel`.
  HalfUse half;
  std::optional<int64_t> most_tasks;  ///< On a CPU: no more threads than this can then take part.
};

/// `expr`, reading the buffers of bound tensors.
Expr read_buffers(const Expr& expr, const Bindings& bindings);

/// For `output` and each stage behind it, a stage on the same axes with the same value, in which all are inlined
/// but those that `is_kept` accepts. Reductions and bound tensors are always kept.
std::unordered_map<Tensor, Tensor> inline_stages(const Tensor& output, const Bindings& bindings,
                                                 const std::function<bool(const Tensor&)>& is_kept = nullptr);

/// The stages that a kernel computes or inlines, producers first.
std::vector<Tensor> stages_of(const Tensor& output, const Bindings& bindings);

}  // namespace kiln
