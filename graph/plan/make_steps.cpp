#include "graph/plan/make_steps.h"

#include <algorithm>
#include <ranges>

#include "graph/plan/buffers.h"
#include "graph/plan/kernel_steps.h"
#include "graph/plan/scalar_steps.h"
#include "ops/extents.h"

namespace kiln {
namespace {

class StepMaker {
 public:
  StepMaker(const Graph& graph, const Storage& storage, const std::vector<Group>& groups, const Target& target,
            Packing packing)
      : graph_(graph),
        storage_(storage),
        groups_(groups),
        plan_{.inputs = graph.inputs, .outputs = graph.outputs},
        buffers_(graph, storage, plan_),
        scalars_(graph, groups, buffers_, plan_),
        kernels_(graph, storage, target, packing, buffers_, scalars_, plan_) {}

  Plan run(bool has_cpu_waves) && {
    const auto last_on_gpu = std::ranges::find(groups_ | std::views::reverse, Device::gpu, &Group::device);
    bring_updated_inputs();
    scalars_.add_checks();
    for (const Group& group : groups_) {
      add_group(group);
      computed_.insert(graph_.nodes[group.root()].value);
      if (last_on_gpu != groups_.rend() && &group == &*last_on_gpu) scalars_.download();
      // A check waits for the GPU, which costs nothing only where the CPU has just waited anyway.
      if (group.device == Device::cpu && !group.is_transfer()) scalars_.add_checks();
    }
    scalars_.add_checks();
    scalars_.locate_output_extents();
    std::move(buffers_).finish(has_cpu_waves);
    return std::move(plan_);
  }

 private:
  void bring_updated_inputs() {
    for (size_t index = 0; index < graph_.outputs.size(); ++index) {
      const auto& [name, value, input] = graph_.outputs[index];
      const auto bytes = static_cast<uint64_t>(value.element_capacity() * value.type().bytes());
      if (!input || bytes == 0) continue;
      plan_.steps.push_back(
          {CopyStep{bytes},
           {operand_in(abi::Space::output, index), operand_in(abi::Space::input, *input)},
           {.reason = "brings the input here, unless it is updated in place", .output = describe(value, Layout{})}});
    }
  }

  void add_group(const Group& group) {
    const Node& root = graph_.nodes[group.root()];
    if (root.value.element_capacity() == 0 || alias_extent(group)) return;
    // After a false requirement, a kernel may stray anywhere within a capacity, and reserved memory is smaller.
    // So is the caller's memory for an input with open dimensions.
    const bool is_unbounded = is_reserved(root.value) || std::ranges::any_of(inputs_of(graph_, group), is_reserved);
    if (is_unbounded || (group.device == Device::cpu && !group.is_transfer() && reads_open_input(group)))
      scalars_.add_checks_at_once(computed_);
    const size_t first_step = plan_.steps.size();
    if (is_reserved(root.value)) kernels_.add_reserve(group, storage_.places.of(root.value).owner);
    if (group.is_transfer()) {
      add_transfer(group, root.value);
    } else if (root.definition.is_routine()) {
      kernels_.add_routine(group, root.value);
    } else {
      kernels_.add_kernels(group, root.value);
    }
    for (Step& step : plan_.steps | std::views::drop(first_step)) {
      if (step.as<LaunchStep>() != nullptr) step.explanation.results = {root.value};
      // Work is counted at capacity, which says nothing here.
      if (is_unbounded) step.explanation.flops = step.explanation.bytes = 0;
    }
  }

  [[nodiscard]] bool reads_open_input(const Group& group) const {
    return std::ranges::any_of(inputs_of(graph_, group), [&](const Tensor& value) {
      return std::ranges::any_of(value.shape(), is_open) && std::ranges::count(graph_.inputs, value, &Port::value) > 0;
    });
  }

  /// An extent that is just an element of another value, such as a routine's count, is read where that lies.
  bool alias_extent(const Group& group) {
    const Node& node = graph_.nodes[group.root()];
    if (!node.value.is_extent() || group.nodes.size() > 1 || !is_view(node) || buffers_.has(node.value, group.device))
      return false;
    const Expr& element = node.definition.stage().value;
    if (is_reserved(element.tensor())) return false;  // That memory may move.
    const std::optional<int64_t> offset = storage_.offset(element.tensor(), index_of(element)).as_integer();
    if (!offset || (group.device == Device::gpu && *offset * int64.bytes() % gpu_operand_alignment != 0)) return false;
    if (element.tensor().is_extent()) scalars_.fetch(element.tensor(), group.device);
    abi::Operand start = buffers_.of(element.tensor(), group.device);
    start.offset += static_cast<uint64_t>(*offset * int64.bytes());
    buffers_.settle(node.value, group.device, start);
    return true;
  }

  void add_transfer(const Group& group, const Tensor& value) {
    const Tensor source = inputs_of(graph_, group).front();
    const Layout layout = storage_.layouts.of(value);
    const int64_t bytes = layout.elements(value) * value.type().bytes();
    CopyStep copy{static_cast<uint64_t>(bytes), static_cast<uint64_t>(bytes)};
    // Knowing the actual size may cost a wait, which a smaller copy would not repay.
    constexpr int64_t least_bytes_to_size = int64_t{1} << 20;
    const Shape factors = bytes >= least_bytes_to_size ? layout.factors_of_size(value) : Shape();
    for (const Expr& factor : factors) scalars_.fetch(factor.tensor(), Device::cpu);
    std::vector operands = {buffers_.of(value, group.device), buffers_.of(source, other_than(group.device))};
    for (const Expr& factor : factors) {
      operands.push_back(buffers_.of(factor.tensor(), Device::cpu));
      copy.unit_bytes /= factor.range().max;
    }
    plan_.steps.push_back(
        {copy, operands, {.reason = group.purpose, .output = describe(value, layout), .bytes = bytes}});
  }

  const Graph& graph_;
  const Storage& storage_;
  const std::vector<Group>& groups_;
  Plan plan_;
  Buffers buffers_;
  ScalarSteps scalars_;
  KernelSteps kernels_;
  std::unordered_set<Tensor> computed_;
};

}  // namespace

Plan make_steps(const GroupedGraph& grouped, const Target& target, Packing packing) {
  const bool has_cpu_waves = target.threads() > 1 && !grouped.is_reference;
  return StepMaker(grouped.graph, grouped.storage, grouped.groups, target, packing).run(has_cpu_waves);
}

}  // namespace kiln
