#include "graph/program.h"

#include "graph/fused_model.h"
#include "graph/passes/assign_storage.h"
#include "graph/passes/block_channels.h"
#include "graph/passes/cancel_transposes.h"
#include "graph/passes/chain_layers.h"
#include "graph/passes/choose_layouts.h"
#include "graph/passes/choose_precision.h"
#include "graph/passes/drop_reserved_primitives.h"
#include "graph/passes/fold_scales.h"
#include "graph/passes/fuse.h"
#include "graph/passes/inline_views.h"
#include "graph/passes/insert_transfers.h"
#include "graph/passes/make_steps.h"
#include "graph/passes/name_extents.h"
#include "graph/passes/place.h"
#include "graph/passes/shrink_pointwise.h"
#include "graph/passes/split_concatenations.h"
#include "graph/passes/split_long_sums.h"

namespace kiln {
namespace {

std::string to_string(const Graph& graph, const Layouts& layouts, const std::vector<Group>& groups) {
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

}  // namespace

FusedGraph fuse_graph(Graph graph, const Target& target, const GraphObserver& observer, const OperatorSet& cpu_ops) {
  const auto show = [&](std::string_view pass, const auto&... state) {
    if (observer) observer(pass, to_string(graph, state...));
  };
  ensure(graph.controls.empty(), "a graph with control flow was not split into pieces");
  show("import");
  cancel_transposes(graph);
  show("cancel_transposes");
  if (target.gpu) mark_fallbacks(graph, *target.gpu, cpu_ops);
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
  Layouts layouts = choose_layouts(graph, target);
  if (target.gpu && target.gpu->sub_group > 1) block_channels(graph, target.gpu->sub_group, layouts);
  show("choose_layouts");
  std::vector<Group> groups = fuse(graph, layouts);
  show("fuse", layouts, groups);
  if (target.gpu) {
    place(graph, groups);
    insert_transfers(graph, layouts, groups);
    show("place", layouts, groups);
  } else {
    chain_layers(graph, layouts, target, groups);
    show("chain_layers", layouts, groups);
  }
  return {std::move(graph), std::move(layouts), std::move(groups)};
}

StoredGraph store_graph(FusedGraph fused, const Target& target) {
  StoredGraph stored{std::move(fused)};
  stored.places = assign_storage(stored.graph, stored.layouts, stored.groups);
  if (target.gpu && target.gpu->prefers_half)
    stored.halves = choose_precision(stored.graph, stored.groups, stored.places);
  return stored;
}

Program finish_program(FusedGraph fused, const Target& target, const GraphObserver& observer) {
  const StoredGraph stored = store_graph(std::move(fused), target);
  if (observer) observer("assign_storage", to_string(stored.graph, stored.layouts, stored.groups));
  return make_steps(stored.graph, stored.storage(), stored.groups, target);
}

Program make_program(Graph graph, const Target& target, const GraphObserver& observer, const OperatorSet& cpu_ops) {
  return finish_model(fuse_model(std::move(graph), target, observer, cpu_ops), target, observer);
}

}  // namespace kiln
