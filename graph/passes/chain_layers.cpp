#include "graph/passes/chain_layers.h"

#include <algorithm>

#include "graph/layer.h"
#include "graph/plan/make_workload.h"
#include "ops/implementations/row_streaming.h"

namespace kiln {
namespace {

/// Whether a group ends in an image that can be made a line at a time, in vectors of channels.
bool can_stream(const Graph& graph, const Layouts& layouts, const Group& group) {
  const Node& root = graph.nodes[group.root()];
  if (!is_fixed_or_open_layer(graph, group) || !layouts.of(root.value).is_blocked()) return false;
  if (primitive_of(graph, group) != nullptr) return true;
  return !is_view(root) &&
         std::ranges::all_of(group.nodes, [&](size_t position) { return graph.nodes[position].definition.is_map(); });
}

/// The primitives that are the only readers of their inputs. Those whose inputs are largest have most to gain, and come
/// first.
std::vector<size_t> candidate_readers(const Graph& graph, const Uses& uses) {
  const std::unordered_set<Tensor> pinned = pinned_values(graph);
  const auto input_of = [&](size_t position) { return graph.nodes[position].primitive->operands[0]; };
  std::vector<size_t> readers;
  for (size_t position = 0; position < graph.nodes.size(); ++position) {
    if (!graph.nodes[position].primitive || is_join(graph.nodes[position])) continue;
    const Tensor input = input_of(position);
    if (uses.producer(input) && !pinned.contains(input) && uses.users(input).size() == 1) readers.push_back(position);
  }
  std::ranges::stable_sort(readers, std::greater(),
                           [&](size_t position) { return input_of(position).element_capacity(); });
  return readers;
}

Workload workload_of(const Graph& graph, const Storage& storage, const Group& chain, const Target& target) {
  Workload workload = make_workload(graph, storage, chain, target).value();
  // Precisions are chosen later, and nearly every layer gets the one that the user asked for.
  workload.allows_half = storage.numerics.prefers_half() && target.has(Feature::fullfp16);
  return workload;
}

using LinkVisitor = std::function<void(size_t producer, size_t consumer, const Group& chain, const Workload& workload)>;

/// The visitor may empty the producer, if it gives the consumer the chain's nodes.
void for_each_link(const Graph& graph, const Storage& storage, const Target& target, const std::vector<Group>& groups,
                   const LinkVisitor& visitor) {
  const Uses uses(graph);
  std::vector<size_t> group_of(graph.nodes.size());
  for (size_t index = 0; index < groups.size(); ++index) {
    for (const size_t position : groups[index].nodes) group_of[position] = index;
  }

  for (const size_t reader : candidate_readers(graph, uses)) {
    const size_t writer = *uses.producer(graph.nodes[reader].primitive->operands[0]);
    const Group& consumer = groups[group_of[reader]];
    const Group& producer = groups[group_of[writer]];
    if (producer.root() != writer || !is_fixed_or_open_layer(graph, consumer) ||
        !can_stream(graph, storage.layouts, producer))
      continue;

    Group chain;
    std::ranges::set_union(producer.nodes, consumer.nodes, std::back_inserter(chain.nodes));
    const Workload workload = workload_of(graph, storage, chain, target);
    if (workload.has_constant_weights) visitor(group_of[writer], group_of[reader], chain, workload);
    for (const size_t position : consumer.nodes) group_of[position] = group_of[reader];
  }
}

}  // namespace

void chain_layers(const Graph& graph, const Storage& storage, const Target& target, std::vector<Group>& groups) {
  for_each_link(graph, storage, target, groups,
                [&](size_t producer, size_t consumer, const Group& chain, const Workload& workload) {
                  if (!is_chain_worthwhile(workload)) return;
                  groups[consumer] = chain;
                  groups[producer].nodes.clear();
                });
  std::erase_if(groups, [](const Group& group) { return group.nodes.empty(); });
}

std::vector<std::pair<size_t, size_t>> possible_links(const GroupedGraph& grouped, const Target& target) {
  std::vector<std::pair<size_t, size_t>> links;
  for_each_link(grouped.graph, grouped.storage, target, grouped.groups,
                [&](size_t producer, size_t consumer, const Group& /*chain*/, const Workload& workload) {
                  if (may_chain_pay(workload)) links.emplace_back(producer, consumer);
                });
  return links;
}

bool can_chain(const Graph& graph, const Storage& storage, const Group& chain, const Target& target) {
  return std::holds_alternative<Candidate>(row_streaming_candidate(workload_of(graph, storage, chain, target)));
}

}  // namespace kiln
