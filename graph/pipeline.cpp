#include "graph/pipeline.h"

#include <fmt/format.h>

#include "graph/control/split_at_controls.h"
#include "graph/passes/assign_storage.h"
#include "graph/passes/block_channels.h"
#include "graph/passes/cancel_transposes.h"
#include "graph/passes/chain_layers.h"
#include "graph/passes/choose_layouts.h"
#include "graph/passes/choose_precision.h"
#include "graph/passes/drop_reserved_primitives.h"
#include "graph/passes/fold_scales.h"
#include "graph/passes/inline_views.h"
#include "graph/passes/insert_transfers.h"
#include "graph/passes/mark_exact_convolutions.h"
#include "graph/passes/name_extents.h"
#include "graph/passes/place.h"
#include "graph/passes/push_down_limits.h"
#include "graph/passes/shrink_pointwise.h"
#include "graph/passes/split_concatenations.h"
#include "graph/passes/split_long_sums.h"
#include "graph/plan/check_half_range.h"
#include "graph/plan/link_blocks.h"
#include "graph/plan/make_steps.h"
#include "graph/quantized/passes.h"

namespace kiln {
namespace {

std::string print_groups(const Graph& graph, const Layouts& layouts, const std::vector<Group>& groups) {
  std::string text;
  for (const Group& group : groups) {
    const Node& root = graph.nodes[group.root()];
    const std::string_view computes = is_join(root) ? "join" : "kernel";
    text += fmt::format("{} -> {}{}\n", group.is_transfer() ? "transfer" : computes,
                        describe(root.value, layouts.of(root.value)), group.device == Device::gpu ? " on the GPU" : "");
    for (const Origin& origin : origins_of(graph, group))
      text += fmt::format("  {} '{}'\n", origin.op_type, origin.name);
  }
  return text;
}

GroupedGraph group_block(Graph graph, const Target& target, const GraphOptions& options) {
  const auto show = [&](std::string_view pass) {
    if (options.observer) options.observer(pass, to_string(graph));
  };
  show("import");
  push_down_limits(graph);
  cancel_transposes(graph);
  show("cancel_transposes");
  if (is_quantized(graph)) {
    hoist_quantization(graph);
    unify_signs(graph, target.activation_bytes());
    sink_dequantization(graph);
    form_integer_sums(graph, target.activation_bytes());
    show("form_integer_sums");
    tabulate_bytes(graph);
    fold_requantization(graph);
    show("fold_requantization");
  }
  if (target.gpu) mark_fallbacks(graph, *target.gpu, options.cpu_ops);
  drop_reserved_primitives(graph);
  fold_scales(graph);
  show("fold_scales");
  shrink_pointwise(graph);
  show("shrink_pointwise");
  split_long_sums(graph);
  show("split_long_sums");
  split_concatenations(graph);
  show("split_concatenations");
  name_output_extents(graph);
  inline_views(graph);
  show("inline_views");
  Storage storage{.layouts = choose_layouts(graph, target, options.numerics),
                  .numerics = options.numerics,
                  .narrow_device = target.gpu ? Device::gpu : Device::cpu,
                  .float32_nodes = options.float32_nodes};
  Layouts& layouts = storage.layouts;
  if (target.gpu && target.gpu->sub_group > 1) block_channels(graph, target.gpu->sub_group, layouts);
  show("choose_layouts");
  std::vector<Group> groups = fuse(graph, layouts);
  const auto show_groups = [&](std::string_view pass) {
    if (options.observer) options.observer(pass, print_groups(graph, layouts, groups));
  };
  show_groups("fuse");
  std::shared_ptr<const GroupedGraph> unplaced;
  if (target.gpu) {
    unplaced = std::make_shared<const GroupedGraph>(GroupedGraph{graph, storage, groups});
    place(graph, groups);
    insert_transfers(graph, layouts, groups);
    show_groups("place");
  } else {
    chain_layers(graph, storage, target, groups);
    show_groups("chain_layers");
  }
  return {std::move(graph), std::move(storage), std::move(groups), std::move(unplaced)};
}

GroupedGraph reference_block(Graph graph) {
  for (Node& node : graph.nodes) node.primitive.reset();
  split_long_sums(graph);
  name_output_extents(graph);
  remove_dead_nodes(graph);
  GroupedGraph block{.is_reference = true};
  for (const Port& port : graph.inputs) block.storage.layouts.set(port.value, dense_layout(port.value));
  for (const Port& port : graph.outputs) block.storage.layouts.set(port.value, dense_layout(port.value));
  for (size_t position = 0; position < graph.nodes.size(); ++position) block.groups.push_back({{position}});
  block.graph = std::move(graph);
  return block;
}

}  // namespace

GroupedModel group_model(Graph graph, const Target& target, GraphOptions options) {
  if (options.follows_model && graph.has_half_layers && !target.gpu && target.has(Feature::fullfp16))
    options.numerics.precision = Precision::fp16;
  mark_exact_convolutions(graph);
  GroupedModel model;
  for (Graph& block : split_at_controls(std::move(graph), model.control)) {
    model.blocks.push_back(options.is_reference ? reference_block(std::move(block))
                                                : group_block(std::move(block), target, options));
  }
  return model;
}

GroupedGraph with_storage(GroupedGraph grouped) {
  Storage& storage = grouped.storage;
  storage.places = assign_storage(grouped.graph, storage.layouts, grouped.groups);
  if (storage.numerics.precision != Precision::fp32) choose_precision(grouped.graph, grouped.groups, storage);
  return grouped;
}

Plan plan_model(GroupedModel model, const Target& target, const GraphObserver& observer, Packing packing) {
  const Precision precision = model.blocks.empty() ? Precision::fp32 : model.blocks.front().storage.numerics.precision;
  std::vector<Plan> plans;
  for (GroupedGraph& block : model.blocks) {
    const GroupedGraph stored = with_storage(std::move(block));
    if (observer) observer("assign_storage", print_groups(stored.graph, stored.storage.layouts, stored.groups));
    plans.push_back(make_steps(stored, target, packing));
  }
  Plan plan = link_blocks(model.control, std::move(plans));
  plan.precision = precision;
  check_half_range(plan);
  return plan;
}

Plan make_plan(Graph graph, const Target& target, const GraphOptions& options) {
  return plan_model(group_model(std::move(graph), target, options), target, options.observer);
}

}  // namespace kiln
