#include "graph/plan/kernel_steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "graph/passes/choose_precision.h"
#include "graph/passes/sensitivity.h"
#include "graph/plan/check_half_range.h"
#include "graph/plan/compose.h"
#include "graph/plan/flush_denormals.h"
#include "graph/plan/make_workload.h"
#include "graph/plan/pack_at_load.h"
#include "graph/plan/thread_knobs.h"
#include "ir/printer.h"
#include "ir/routine.h"
#include "ops/extents.h"
#include "ops/generic_schedule.h"
#include "ops/implementations/stored_copy.h"

namespace kiln {
namespace {

/// The narrowest that a kernel's sums multiply in.
Precision arithmetic_of(const Tensor& output) {
  for (const Tensor& stage : network_of({output})) {
    if (!stage.is_reduction()) continue;
    if (stage.type() == float16) return Precision::fp16;
    if (stage.stage().value.op() == Op::bf16_dot) return Precision::bf16;
  }
  return Precision::fp32;
}

auto scheduler_for(const Tensor& output, const decltype(Implementation::schedule)& schedule, const Expr& applies) {
  return [=](Schedule& made) {
    schedule(made, output);
    made[output].compute_only(applies);
  };
}

Explanation explain(const Implementation::SmallCase& small, const Explanation& main) {
  return {.origins = main.origins,
          .implementation = "direct",
          .reason = small.reason,
          .knobs = small.knobs,
          .fallback = main.fallback,
          .arithmetic = main.arithmetic};
}

Knobs knobs_of(const Group& group) { return group.tuned ? Knobs(group.tuned->knobs) : Knobs(); }

}  // namespace

KernelSteps::KernelSteps(const Graph& graph, const Storage& storage, const Target& target, Packing packing,
                         Buffers& buffers, ScalarSteps& scalars, Plan& plan)
    : graph_(graph),
      storage_(storage),
      gpu_target_(target),
      cpu_target_(target),
      packing_(packing),
      buffers_(buffers),
      scalars_(scalars),
      steps_(plan.steps),
      packing_steps_(plan.packing_steps),
      sensitive_(sensitive_values(graph)) {
  cpu_target_.gpu.reset();
}

void KernelSteps::add_reserve(const Group& group, const Tensor& owner) {
  if (!reserved_.insert(owner).second) return;
  const std::vector<Origin> origins = origins_of(graph_, group);
  Step step{ReserveStep{origins.empty() ? "an output" : describe(origins.back()),
                        static_cast<uint64_t>(owner.type().bytes())},
            {},
            {.origins = origins, .output = describe(owner)}};
  const auto dimensions = transformed(owner.shape(), [](const Expr& extent) { return max(extent, 1); });
  const Tensor factors = compute({std::ssize(dimensions)}, [&](const Index& i) { return choose(dimensions, i[0]); });
  add_kernel(factors, factors, nullptr, Device::cpu,
             {.origins = origins,
              .implementation = generic_implementation,
              .reason = "sizes the next result",
              .fallback = group.fallback});
  step.operands = {buffers_.reserve(owner)};
  for (size_t d = 0; d < owner.rank(); ++d)
    step.operands.emplace_back(buffers_.of(factors, Device::cpu)).offset += d * int64.bytes();
  steps_.push_back(std::move(step));
}

void KernelSteps::add_routine(const Group& group, const Tensor& value) {
  auto [output, implementation, explanation] = compose(graph_, group, std::nullopt);
  const Routine& routine = output.routine();
  std::unordered_map<Tensor, abi::Operand> buffers;
  Knobs knobs = knobs_of(group);
  const std::vector<Kernel> kernels = routine.build(with_tuned_work_groups(target_of(group.device), knobs),
                                                    operands_in_buffers(output, group.device, buffers), value, knobs);
  explanation.other_knobs = knobs.asked();
  explanation.fallback = group.fallback;
  explanation.is_work_a_bound = true;  // A routine skips what the data let it skip.
  for (size_t i = 0; i < kernels.size(); ++i) {
    explanation.implementation = kernels[i].name;
    explanation.reason = fmt::format("kernel {} of {} of the routine {}", i + 1, kernels.size(), routine.name);
    for (const Tensor& temporary : kernels[i].parameters) {
      if (group.device == Device::cpu && temporary != value && is_reserved(temporary)) add_reserve(group, temporary);
    }
    Step step = start_step({{.output = output, .routine_kernel = kernels[i]}, group.device, true}, value, explanation);
    Computation& computation = std::get<LaunchStep>(step.action).computation;
    for (const Tensor& tensor : with_extents(kernels[i].parameters, group.device)) {
      if (const auto buffer = buffers.find(tensor); buffer != buffers.end()) {
        buffers_.keep_alive(buffer->second);
        computation.parameters.push_back(tensor);
        step.operands.push_back(buffer->second);
        count_bytes(tensor, step.explanation);
      } else {
        computation.bindings.emplace(tensor, add_parameter(tensor, tensor.name(), step));
      }
    }
    steps_.push_back(std::move(step));
    explanation.flops = 0;
  }
}

std::vector<Tensor> KernelSteps::operands_in_buffers(const Tensor& result, Device device,
                                                     std::unordered_map<Tensor, abi::Operand>& buffers) {
  std::vector<Tensor> operands;
  Bindings bindings;
  for (const Tensor& operand : result.routine().operands) {
    for (const Tensor& input : network_of({operand})) {
      if (!input.is_placeholder() || input.is_extent() || bindings.contains(input)) continue;
      const auto [binding, location] = buffers_.bind(input, input.name(), device);
      bindings.emplace(input, binding);
      buffers.emplace(binding.buffer, location);
    }
    const Stage stage = inline_stages(operand, bindings).at(operand).stage();
    operands.push_back(make_tensor(operand.name(), operand.shape(), {stage.axes, read_buffers(stage.value, bindings)}));
  }
  return operands;
}

void KernelSteps::add_kernels(const Group& group, const Tensor& value) {
  const Target& target = target_of(group.device);
  const std::optional<Workload> workload = make_workload(graph_, storage_, group, target);
  Composition composition = compose(graph_, group, workload);
  Explanation& explanation = composition.explanation;
  explanation.fallback = group.fallback;

  std::vector<Tensor> weights = workload ? workload->primitive.operands : std::vector<Tensor>();
  const std::vector<Tensor> prepared =
      composition.implementation ? composition.implementation->prepared : std::vector<Tensor>();
  prepare(prepared, group.device, explanation);
  weights.insert(weights.end(), prepared.begin(), prepared.end());
  Scheduler scheduler;
  if (const std::optional<Implementation>& implementation = composition.implementation) {
    const Expr applies = implementation->small_case ? !implementation->small_case->applies : truth(true);
    scheduler = scheduler_for(composition.output, implementation->schedule, applies);
  }
  if (workload && !target.gpu) explanation.arithmetic = arithmetic_of(composition.output);
  const bool has_half_epilogues = computes_in_half(group, explanation);
  // A bias in float32 would take its epilogue with it.
  if (has_half_epilogues && buffers_.type_of(value) == float16)
    std::ranges::copy(inputs_of(graph_, group), std::back_inserter(weights));
  if (storage_.narrowing_of(value) != Narrowing::none) {
    if (storage_.numerics.prefers_half()) narrow_weights(weights);
  } else if (workload && workload->primitive.operands[0].type() == float32 &&
             storage_.numerics.precision != Precision::fp32 && group.device == storage_.narrow_device) {
    const bool is_unsuited = storage_.numerics.prefers_half() && !weights_suit_half(graph_, workload->primitive);
    explanation.reason +=
        is_unsuited ? "; its weights stay in float32, being outside float16's range" : "; kept in float32";
  }
  for (const Tensor& stage : prepared) {
    if (packs_at_load(stage, prepared))
      packing_steps_.push_back(make_packing_step(stage, prepared, group.device, cpu_target_, buffers_));
  }
  const auto allow_shortcuts = [&, is_allowed = may_flush_denormals(graph_, group, sensitive_)] {
    Computation& computation = std::get<LaunchStep>(steps_.back().action).computation;
    computation.may_flush_denormals = is_allowed;
    computation.half.has_half_epilogues = has_half_epilogues;
  };
  if (composition.implementation) {
    for (const auto& [stage, schedule] : composition.implementation->earlier) {
      // The work is counted where it is done.
      Explanation first = explanation;
      first.reason = "computes a stage of the next kernel";
      first.flops = std::min(explanation.flops, count_flops(stage));
      explanation.flops -= first.flops;
      add_kernel(stage, stage, schedule, group.device, std::move(first));
      allow_shortcuts();
    }
    if (const auto& small = composition.implementation->small_case) {
      TensorMap replacements = {{small->replaced, small->result}};
      const Tensor output = relink(composition.output, replacements);
      add_kernel(output, value, scheduler_for(output, small->schedule, small->applies), group.device,
                 explain(*small, explanation));
      allow_shortcuts();
    }
  }
  add_kernel(composition.output, value, scheduler, group.device, explanation, knobs_of(group));
  allow_shortcuts();
  buffers_.narrow({});
}

void KernelSteps::prepare(const std::vector<Tensor>& prepared, Device device, const Explanation& user) {
  const Arrays& constants = buffers_.constants();
  const auto is_known = [&](const Tensor& tensor) { return !tensor.is_placeholder() || constants.contains(tensor); };
  for (const Tensor& stage : prepared) {
    if (std::ranges::all_of(network_of({stage}), is_known)) {
      // Whether weights may be stored in half depends on their packed values.
      const bool is_needed = !packs_at_load(stage, prepared) || storage_.numerics.prefers_half();
      buffers_.add_constant(stage, packing_ != Packing::skipped && is_needed ? evaluate(stage, constants) : Array());
    } else {
      add_kernel(stage, stage, nullptr, device,
                 {.origins = user.origins,
                  .implementation = generic_implementation,
                  .reason = "only rearranges an operand for the step that computes these nodes",
                  .fallback = user.fallback});
    }
  }
}

bool KernelSteps::packs_at_load(const Tensor& stage, const std::vector<Tensor>& prepared) const {
  return packing_ == Packing::at_load && grows_when_packed(stage, prepared, buffers_);
}

bool KernelSteps::computes_in_half(const Group& group, const Explanation& explanation) const {
  const Tensor& value = graph_.nodes[group.root()].value;
  if (!storage_.numerics.prefers_half() || group.device == Device::gpu || !cpu_target_.has(Feature::fullfp16) ||
      storage_.narrowing_of(value) != Narrowing::arithmetic)
    return false;
  const auto is_wide = [&](const Tensor& input) {
    return storage_.type_of(input) == float32 && !graph_.constants.contains(input);
  };
  return explanation.arithmetic == Precision::fp16 || std::ranges::none_of(inputs_of(graph_, group), is_wide);
}

void KernelSteps::narrow_weights(const std::vector<Tensor>& candidates) {
  std::unordered_set<Tensor> narrowed;
  for (const Tensor& tensor : candidates) {
    const auto weights = buffers_.constants().find(tensor);
    if (weights == buffers_.constants().end() || tensor.type() != float32) continue;
    // The tuner's trials have weights that were never packed, and fill them with values that suit.
    if ((packing_ == Packing::skipped && !tensor.is_placeholder()) || suits_half(weights->second))
      narrowed.insert(tensor);
  }
  buffers_.narrow(std::move(narrowed));
}

void KernelSteps::add_kernel(const Tensor& output, const Tensor& value, const Scheduler& scheduler, Device device,
                             Explanation explanation, Knobs knobs) {
  const auto is_stored = [&](const Tensor& tensor) {
    return tensor != output &&
           (tensor.is_placeholder() || buffers_.constants().contains(tensor) || buffers_.has(tensor, device));
  };
  std::vector<Tensor> stored = {value};
  std::ranges::copy_if(network_of({output}, is_stored), std::back_inserter(stored), is_stored);
  stored = with_extents(std::move(stored), device);

  Step step = start_step({{.output = output}, device, !scheduler}, value, std::move(explanation));
  Computation& computation = std::get<LaunchStep>(step.action).computation;
  const Binding destination = add_parameter(value, "output", step);
  computation.bindings.emplace(output, destination);
  for (const Tensor& input : stored | std::views::drop(1)) {
    // Parameters may not alias, so an operand that is overwritten is read through the output's.
    if (storage_.places.of(input) == storage_.places.of(value) && input.shape() == value.shape()) {
      computation.bindings.emplace(input, destination);
      count_bytes(input, step.explanation);
    } else {
      computation.bindings.emplace(input, add_parameter(input, input.name(), step));
    }
  }

  computation.half.narrows =
      storage_.numerics.prefers_half() && device == storage_.narrow_device && narrows_to_half(computation);
  if (scheduler) {
    scheduler(computation.schedule);
  } else {
    discount_unread_bytes(computation, step.explanation);
    schedule_generically(computation, with_tuned_work_groups(target_of(device), knobs), knobs);
  }
  if (device == Device::cpu) limit_cores(computation, step.explanation, cpu_target_, knobs);
  step.explanation.other_knobs = knobs.asked();
  steps_.push_back(std::move(step));
}

std::vector<Tensor> KernelSteps::with_extents(std::vector<Tensor> tensors, Device device) {
  const auto offsets =
      transformed(tensors, [&](const Tensor& tensor) { return storage_.offset(tensor, axes_for(tensor.shape())); });
  for (const Expr& extent : loads_in(offsets)) {
    if (std::ranges::count(tensors, extent.tensor()) == 0) tensors.push_back(extent.tensor());
  }
  for (const Tensor& tensor : tensors) {
    if (tensor.is_extent() && buffers_.has(tensor, other_than(device))) scalars_.fetch(tensor, device);
  }
  return tensors;
}

Step KernelSteps::start_step(LaunchStep launch, const Tensor& value, Explanation explanation) const {
  explanation.output = describe(value, storage_.layouts.of(storage_.places.of(value).owner));
  if (const Type type = buffers_.type_of(value); type != value.type())
    explanation.output += ", stored as " + to_string(type);
  return {std::move(launch), {}, std::move(explanation)};
}

Binding KernelSteps::add_parameter(const Tensor& tensor, const std::string& name, Step& step) {
  auto& launch = std::get<LaunchStep>(step.action);
  const auto [binding, location] = buffers_.bind(tensor, name, launch.device);
  launch.computation.parameters.push_back(binding.buffer);
  step.operands.push_back(location);
  count_bytes(tensor, step.explanation);
  return binding;
}

void KernelSteps::count_bytes(const Tensor& tensor, Explanation& explanation) const {
  explanation.bytes += tensor.element_capacity() * buffers_.type_of(tensor).bytes();
  explanation.is_work_a_bound |= !tensor.has_fixed_shape() || tensor.is_extent();
}

/// A slice or a gather reads only a part of its input.
void KernelSteps::discount_unread_bytes(const Computation& computation, Explanation& explanation) const {
  const Tensor& output = computation.output;
  const std::vector<Tensor> stages = stages_of(output, computation.bindings);
  if (std::ranges::any_of(stages, &Tensor::is_reduction)) return;
  std::unordered_map<Tensor, int64_t> reads;
  for (const Expr& read : loads_in({inline_stages(output, computation.bindings).at(output).stage().value}))
    reads[read.tensor()] += output.element_capacity();
  for (const auto& [input, elements] : reads)
    explanation.bytes -= std::max<int64_t>(input.element_capacity() - elements, 0) * buffers_.type_of(input).bytes();
}

}  // namespace kiln
