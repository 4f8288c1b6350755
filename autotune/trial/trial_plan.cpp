#include "autotune/trial/trial_plan.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "graph/plan/buffers.h"
#include "ops/generic_schedule.h"

namespace kiln::autotune {
namespace {

/// More than this evicts no more from the caches of today's devices.
constexpr uint64_t most_swept_bytes = uint64_t{64} << 20;
constexpr int64_t sweep_parts = 64;
constexpr int64_t sweep_width = 32;
/// On each side of a result. They are checked with it, so that a store that strays shows as a wrong answer.
constexpr int64_t margin_elements = 4 * gpu_operand_alignment;

/// A hash of a position, as a real between -1 and 1.
Expr noise(const Expr& position, int64_t seed) {
  const auto word = [](uint32_t value) { return constant(uint32, Scalar{value}); };
  Expr bits = (cast(uint32, position) + word(static_cast<uint32_t>(seed) * 0x3c6ef372U)) * word(0x9e3779b1U);
  bits = operate(Op::bit_xor, {bits, operate(Op::shift_right, {bits, word(15)})}) * word(0x85ebca6bU);
  return cast(float32, bit_cast(int32, bits)) * 0x1p-31;
}

/// Integers are small and within the tensor's range, because they may be indices.
Tensor made_up(const Tensor& like, int64_t seed, double scale = 1) {
  const Type type = like.type() == float16 ? float32 : like.type();
  return compute(like.shape(), [&](const Index& i) {
    const Expr real = noise(flatten(i, like.shape()), seed);
    if (type.is_float()) return cast(type, real * scale);
    if (type.is_bool()) return real > 0;
    return cast(type, clamp(cast(int64, real * 4), like.range().min, like.range().max));
  });
}

class TrialMaker {
 public:
  TrialMaker(const Layer& layer, uint64_t network_bytes)
      : layer_(layer),
        inputs_(layer.inputs()),
        is_on_gpu_(layer.device() == Device::gpu),
        ballast_(placeholder("ballast", float32, ballast_shape(network_bytes))) {
    if (!is_on_gpu_) plan().inputs = {{"ballast", ballast_}};
  }

  void add(const std::vector<Computation>& kernels) {
    used_bytes_ = 0;
    buffers_.clear();
    TrialSteps trial{.first = plan().steps.size()};
    const Tensor result = with_margins(kernels.back().parameters.front());
    const abi::Operand result_start = allocate(result);
    buffers_[kernels.back().output] = {result_start.space, 0,
                                       result_start.offset + margin_elements * result.type().bytes()};
    for (const Computation& kernel : kernels) {
      if (!buffers_.contains(kernel.output)) buffers_[kernel.output] = allocate(kernel.parameters.front());
      if (kernel.restated.defined()) buffers_[kernel.restated] = buffers_.at(kernel.output);
    }
    for_each_operand(kernels, [&](const Tensor& tensor, const Binding& binding) {
      if (!tensor.is_placeholder() || layer_.constants().contains(tensor)) provide_constant(tensor, binding);
    });
    sweep();
    for_each_operand(kernels, [&](const Tensor& tensor, const Binding& binding) {
      fill(binding.buffer, buffers_[tensor] = allocate(binding.buffer), seed_of(tensor));
    });
    fill_within_margins(result, result_start);

    for (const Computation& kernel : kernels) {
      std::vector<abi::Operand> operands = {buffers_.at(kernel.output)};
      for (const Tensor& buffer : kernel.parameters | std::views::drop(1))
        operands.push_back(buffers_.at(tensor_in(buffer, kernel)));
      trial.timed.push_back(plan().steps.size() - trial.first);
      add_step(kernel, std::move(operands), "candidate");
    }
    copy_out(result, result_start);
    trial.end = plan().steps.size();
    result_.trials.push_back(std::move(trial));
  }

  TrialPlan take() && { return std::move(result_); }

 private:
  static Shape ballast_shape(uint64_t network_bytes) {
    const auto elements = static_cast<int64_t>(std::min(network_bytes, most_swept_bytes)) / float32.bytes();
    return {sweep_parts, std::max<int64_t>(elements / (sweep_parts * sweep_width), 1), sweep_width};
  }

  static Tensor with_margins(const Tensor& buffer) {
    return placeholder("guarded", buffer.type(), {buffer.element_capacity() + 2 * margin_elements}, buffer.range());
  }

  static Tensor tensor_in(const Tensor& buffer, const Computation& kernel) {
    return std::ranges::find(kernel.bindings, buffer, [](const auto& entry) { return entry.second.buffer; })->first;
  }

  Plan& plan() { return result_.plan; }

  [[nodiscard]] int64_t seed_of(const Tensor& input) const {
    return 1 + (std::ranges::find(inputs_, input) - inputs_.begin());
  }

  /// Visits the kernels' operands that have no memory yet.
  void for_each_operand(const std::vector<Computation>& kernels,
                        const std::function<void(const Tensor&, const Binding&)>& visitor) const {
    for (const Computation& kernel : kernels) {
      for (const Tensor& buffer : kernel.parameters | std::views::drop(1)) {
        const Tensor tensor = tensor_in(buffer, kernel);
        if (!buffers_.contains(tensor)) visitor(tensor, kernel.bindings.at(tensor));
      }
    }
  }

  abi::Operand allocate(const Tensor& buffer) {
    const abi::Operand location{arena_of(layer_.device()), 0, used_bytes_};
    used_bytes_ += round_up(buffer.element_capacity() * buffer.type().bytes(), gpu_operand_alignment);
    uint64_t& arena_bytes = is_on_gpu_ ? plan().gpu_arena_bytes : plan().arena_bytes;
    arena_bytes = std::max(arena_bytes, used_bytes_);
    return location;
  }

  /// Other constants than weights are small, and may mean something, as a lower bound or an index does.
  void provide_constant(const Tensor& tensor, const Binding& binding) {
    const Primitive* primitive = layer_.primitive();
    if (tensor.is_placeholder() && (primitive == nullptr || std::ranges::count(primitive->operands, tensor) == 0)) {
      std::vector<Array>& constants = is_on_gpu_ ? plan().gpu_constants : plan().constants;
      const abi::Operand next = operand_in(constants_of(layer_.device()), constants.size());
      const auto [entry, is_new] = constant_buffers_.try_emplace(tensor, next);
      if (is_new) constants.push_back(layer_.constants().at(tensor));
      buffers_[tensor] = entry->second;
      return;
    }
    // Totals then stay near 1, where activations are neither flat nor saturated.
    const Range terms = volume(define(*primitive).reduction().extents).range();
    const double scale = 3 / std::sqrt(static_cast<double>(terms.max));
    TensorMap substitutes;
    for (const Tensor& part : network_of({tensor})) {
      if (part.is_placeholder() && !layer_.constants().contains(part))
        fail_internally("no kernel of the trial computes " + tensor.name());
      substitutes[part] =
          part.is_placeholder() ? made_up(part, seed_of(part), scale) : replace_inputs(part, substitutes);
    }
    add_helper(substitutes.at(tensor), binding, buffers_[tensor] = allocate(binding.buffer));
  }

  void sweep() {
    if (is_on_gpu_) {
      const Tensor buffer = dense_binding(ballast_).buffer;
      fill(buffer, allocate(buffer), 0);
      return;
    }
    // Reading leaves no dirty lines, whose write-back the candidate would pay for.
    const Tensor totals = reduce(Combiner::sum, {sweep_parts, sweep_width}, {ballast_.extent(1)},
                                 [&](const Index& i, const Index& r) { return Term{ballast_[{i[0], r[0], i[1]}]}; });
    const Tensor stored = compute(totals.shape(), [&](const Index& i) { return totals[i]; });
    const Binding binding = dense_binding(stored);
    add_helper(stored, binding, allocate(binding.buffer), {{ballast_, dense_binding(ballast_), {abi::Space::input}}});
  }

  void fill(const Tensor& buffer, const abi::Operand& location, int64_t seed) {
    add_helper(made_up(buffer, seed), whole(buffer), location);
  }

  /// The margins get zeros, because the tolerance grows with the largest value.
  void fill_within_margins(const Tensor& buffer, const abi::Operand& location) {
    const Tensor values = made_up(buffer, 0);
    const Tensor padded = compute(buffer.shape(), [&](const Index& i) {
      const Expr is_within = i[0] >= margin_elements && i[0] < buffer.element_capacity() - margin_elements;
      return select(is_within, values[i], cast(values.type(), 0));
    });
    add_helper(padded, whole(buffer), location);
  }

  void copy_out(const Tensor& buffer, const abi::Operand& location) {
    const Tensor source = placeholder("result", buffer.type() == float16 ? float32 : buffer.type(), buffer.shape());
    const Tensor copy = compute(source.shape(), [&](const Index& i) { return cast(float32, source[i]); });
    plan().outputs = {{"result", placeholder_for(copy)}};
    plan().output_extents = {{std::nullopt}};
    const Binding binding = dense_binding(copy);
    const abi::Operand output{abi::Space::output};
    const abi::Operand written = is_on_gpu_ ? allocate(binding.buffer) : output;
    add_helper(copy, binding, written, {{source, whole(buffer), location}});
    if (!is_on_gpu_) return;
    const auto bytes = static_cast<uint64_t>(copy.element_capacity() * float32.bytes());
    plan().steps.push_back({CopyStep{bytes}, {output, written}});
  }

  static Binding whole(const Tensor& buffer) {
    return {buffer, [](const Index& i) { return i[0]; }};
  }

  struct Source {
    Tensor tensor;
    Binding binding;
    abi::Operand location;
  };

  void add_helper(const Tensor& stage, const Binding& binding, const abi::Operand& location,
                  const std::vector<Source>& sources = {}) {
    Computation helper{.output = stage, .bindings = {{stage, binding}}, .parameters = {binding.buffer}};
    std::vector<abi::Operand> operands = {location};
    for (const Source& source : sources) {
      helper.bindings.emplace(source.tensor, source.binding);
      helper.parameters.push_back(source.binding.buffer);
      operands.push_back(source.location);
    }
    schedule_generically(helper, layer_.target());
    add_step(std::move(helper), std::move(operands), "helper");
  }

  void add_step(Computation computation, std::vector<abi::Operand> operands, const char* name) {
    plan().steps.push_back(
        {LaunchStep{std::move(computation), layer_.device()}, std::move(operands), {.implementation = name}});
  }

  const Layer& layer_;
  std::vector<Tensor> inputs_;
  bool is_on_gpu_;
  Tensor ballast_;
  TrialPlan result_;
  std::unordered_map<Tensor, abi::Operand> constant_buffers_;
  std::unordered_map<Tensor, abi::Operand> buffers_;  ///< Of the current candidate, as are the bytes.
  uint64_t used_bytes_ = 0;
};

}  // namespace

TrialPlan make_trial_plan(const Layer& layer, std::span<const std::vector<Computation>> candidates,
                          uint64_t network_bytes) {
  TrialMaker maker(layer, network_bytes);
  for (const std::vector<Computation>& kernels : candidates) maker.add(kernels);
  return std::move(maker).take();
}

}  // namespace kiln::autotune
