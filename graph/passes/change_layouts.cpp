#include "graph/passes/change_layouts.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <unordered_map>

namespace kiln {
namespace {

constexpr int64_t other_block = 16;
/// The graph tuner's table for a value doubles with each reader.
constexpr size_t most_readers = 6;

std::optional<Layout> other_layout(const Tensor& value, Layout layout) {
  if (!layout.is_blocked()) return std::nullopt;
  const int64_t channels = value.capacity(1);
  if (layout.block < channels) return Layout{channels};
  if (channels > other_block && channels % other_block == 0) return Layout{other_block};
  return std::nullopt;
}

/// A lone copy is usually dropped, which ties its two values to one layout.
bool is_flexible(const Graph& graph, const Group& group) {
  return is_layer(graph, group) && !(group.nodes.size() == 1 && is_copy(graph.nodes[group.root()].definition));
}

/// Such a view may be in other groups too.
bool reads_through_view(const Graph& graph, const Group& group, const Tensor& value) {
  return primitive_of(graph, group) != nullptr && std::ranges::any_of(group.nodes, [&](size_t position) {
           const Node& node = graph.nodes[position];
           return is_view(node) && inputs_of(node).front() == value;
         });
}

/// Puts a copy of a group's result straight after it, and returns the copy's value.
Tensor insert_reorder(FusedGraph& fused, size_t writer) {
  std::vector<Node>& nodes = fused.graph.nodes;
  const size_t position = fused.groups[writer].root() + 1;
  nodes.insert(nodes.begin() + static_cast<ptrdiff_t>(position), copy_node(nodes[position - 1].value, {}));
  for (Group& group : fused.groups) {
    for (size_t& member : group.nodes) member += member >= position ? 1 : 0;
  }
  fused.groups.insert(fused.groups.begin() + static_cast<ptrdiff_t>(writer + 1),
                      {.nodes = {position}, .device = fused.groups[writer].device, .is_reorder = true});
  return nodes[position].value;
}

}  // namespace

std::vector<FreeValue> free_values(const FusedGraph& fused) {
  const auto& [graph, layouts, groups] = fused;
  std::unordered_set<Tensor> fixed = pinned_values(graph);
  std::unordered_map<Tensor, std::vector<FreeValue::Reader>> readers;
  for (size_t index = 0; index < groups.size(); ++index) {
    const Group& group = groups[index];
    const Primitive* primitive = primitive_of(graph, group);
    const std::vector<Tensor> inputs = inputs_of(graph, group);
    for (const Tensor& input : inputs) {
      readers[input].push_back({index, input == (primitive != nullptr ? primitive->operands : inputs).front()});
      if (!is_flexible(graph, group) || reads_through_view(graph, group, input)) fixed.insert(input);
    }
  }

  std::vector<FreeValue> free;
  for (size_t index = 0; index < groups.size(); ++index) {
    const Tensor& value = graph.nodes[groups[index].root()].value;
    const std::optional<Layout> other = other_layout(value, layouts.of(value));
    if (other && !fixed.contains(value) && is_flexible(graph, groups[index]) && readers[value].size() <= most_readers)
      free.push_back({value, *other, index, readers[value]});
  }
  return free;
}

void change_layouts(FusedGraph& fused, const std::vector<LayoutChoice>& choices) {
  if (choices.empty()) return;
  std::unordered_map<size_t, LayoutChoice> by_group;
  for (const LayoutChoice& choice : choices) by_group[choice.group] = choice;
  const std::vector<FreeValue> all = free_values(fused);
  std::vector<size_t> reordered;  // The writers that now have a reorder after them, which moves the later groups.
  const auto group_at = [&](size_t index) -> const Group& {
    return fused.groups[index + std::ranges::count_if(reordered, [&](size_t writer) { return writer < index; })];
  };

  for (const FreeValue& free : all | std::views::reverse) {
    const Layout standard = fused.layouts.of(free.value);
    const bool is_other = by_group[free.writer].writes_other;
    if (is_other) fused.layouts.set(free.value, free.other);
    Tensor copy;
    for (const FreeValue::Reader& reader : free.readers) {
      if (by_group[reader.group].wants_other(reader) == is_other) continue;
      if (!copy.defined()) {
        copy = insert_reorder(fused, free.writer);
        fused.layouts.set(copy, is_other ? standard : free.other);
        reordered.push_back(free.writer);
      }
      for (const size_t position : group_at(reader.group).nodes) {
        Node& node = fused.graph.nodes[position];
        if (std::ranges::count(inputs_of(node), free.value) > 0) replace_inputs(node, {{free.value, copy}});
      }
    }
  }
}

Layer layer_with(const LayoutChoice& choice, const FusedGraph& fused, const StoredGraph& stored,
                 const std::vector<FreeValue>& free, const Target& target) {
  const Group& group = fused.groups[choice.group];
  const Tensor& result = fused.graph.nodes[group.root()].value;
  Layouts layouts = stored.layouts;
  Places places = stored.places;
  HalfValues halves = stored.halves;
  const auto change = [&](const FreeValue& changed) {
    if (stored.storage().type_of(changed.value) == float16) halves.insert(changed.value);
    layouts.set(changed.value, changed.other);
    places.set(changed.value, Places().of(changed.value));
  };
  for (const FreeValue& each : free) {
    const auto reader = std::ranges::find(each.readers, choice.group, &FreeValue::Reader::group);
    if (reader != each.readers.end() ? choice.wants_other(*reader) : each.writer == choice.group && choice.writes_other)
      change(each);
  }
  // An operand is still overwritten if it is still in the result's layout.
  for (const Tensor& input : inputs_of(fused.graph, group)) {
    if (stored.places.of(input) != stored.places.of(result) || input.shape() != result.shape()) continue;
    places.set(input, Places().of(input));
    places.set(result, Places().of(layouts.of(input) == layouts.of(result) ? input : result));
    if (stored.storage().type_of(result) == float16) halves.insert({input, result});
  }
  return {fused.graph, {layouts, places, halves}, group, target};
}

Layer reorder_layer(const FreeValue& free, bool into_other, const FusedGraph& fused, const StoredGraph& stored,
                    const Target& target) {
  const Graph graph{.nodes = {copy_node(free.value, {})}};
  const Tensor& copy = graph.nodes.front().value;
  Layouts layouts;
  layouts.set(into_other ? free.value : copy, fused.layouts.of(free.value));
  layouts.set(into_other ? copy : free.value, free.other);
  HalfValues halves;
  if (stored.storage().type_of(free.value) == float16) halves = {free.value, copy};
  return {graph, {layouts, Places(), halves}, {.nodes = {0}, .device = fused.groups[free.writer].device}, target};
}

}  // namespace kiln
