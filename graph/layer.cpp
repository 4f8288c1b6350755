#include "graph/layer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "graph/layer_key.h"
#include "graph/pipeline.h"
#include "graph/plan/make_steps.h"
#include "graph/plan/make_workload.h"
#include "ops/extents.h"
#include "ops/indexing.h"

namespace kiln {
namespace {

/// What a group reads from memory, and last what it writes.
std::vector<Tensor> boundary_of(const Graph& graph, const Group& group) {
  std::vector<Tensor> values = inputs_of(graph, group);
  values.push_back(graph.nodes[group.root()].value);
  return values;
}

std::string describe_window(const Primitive* primitive) {
  if (primitive == nullptr || window_of(*primitive) == nullptr) return "";
  const auto* convolution = std::get_if<Convolution>(&primitive->kind);
  const Window& window = *window_of(*primitive);
  const auto sizes = transformed(window, &WindowAxis::size);
  std::string text = fmt::format(" {}", fmt::join(sizes, "x"));
  if (window.back().stride > 1) text += fmt::format("/{}", window.back().stride);
  if (convolution != nullptr && convolution->groups > 1) text += fmt::format(" in {} groups", convolution->groups);
  return text;
}

}  // namespace

bool is_fixed_or_open_layer(const Graph& graph, const Group& group) {
  const auto is_stage = [&](size_t position) {
    const Node& node = graph.nodes[position];
    return (node.definition.is_map() || node.definition.is_reduction()) && !is_join(node);
  };
  const auto is_sized = [](const Tensor& value) {
    return is_fixed_or_open(value.is_extent() ? Shape{value[{}]} : value.shape()) && value.element_capacity() > 0;
  };
  return !group.is_transfer() && std::ranges::all_of(group.nodes, is_stage) &&
         std::ranges::all_of(boundary_of(graph, group), is_sized);
}

bool is_layer(const Graph& graph, const Group& group) {
  const auto is_fixed = [](const Tensor& value) { return value.has_fixed_shape() && !value.is_extent(); };
  return is_fixed_or_open_layer(graph, group) && std::ranges::all_of(boundary_of(graph, group), is_fixed);
}

const Primitive* primitive_of(const Graph& graph, const Group& group) {
  for (const size_t position : group.nodes) {
    if (const std::optional<Primitive>& primitive = graph.nodes[position].primitive) return &*primitive;
  }
  return nullptr;
}

Layer::Layer(const Graph& graph, const Storage& storage, const Group& group, Target target)
    : own_{.storage = {.numerics = storage.numerics, .narrow_device = storage.narrow_device},
           .groups = {{.device = group.device}}},
      target_(std::move(target)) {
  if (group.device == Device::cpu) target_.gpu.reset();

  // An input's name tells of the node that made it, which is no part of this layer.
  TensorMap renamed;
  for (const Tensor& input : inputs_of(graph, group)) {
    const bool is_constant = graph.constants.contains(input);
    // Shapes mention an extent, so it stays itself.
    const Tensor own =
        input.is_extent() ? input
                          : placeholder(is_constant ? "constant" : "input", input.type(), input.shape(), input.range());
    renamed.emplace(input, own);
    if (is_constant) {
      own_.graph.constants.emplace(own, graph.constants.at(input));
    } else {
      copy_storage(own, input, storage);
    }
  }
  for (const size_t position : group.nodes) {
    own_.groups.front().nodes.push_back(own_.graph.nodes.size());
    Node& node = own_.graph.nodes.emplace_back(graph.nodes[position]);
    replace_inputs(node, renamed);
    copy_storage(node.value, node.value, storage);
  }
}

void Layer::copy_storage(const Tensor& own, const Tensor& original, const Storage& storage) {
  const Place place = storage.places.of(original);
  own_.storage.places.set(own, place);
  own_.storage.layouts.set(own, storage.layouts.of(original));
  own_.storage.layouts.set(place.owner, storage.layouts.of(place.owner));
  if (storage.halves.contains(place.owner)) own_.storage.halves.insert(place.owner);
  own_.storage.narrowings[own] = storage.narrowing_of(original);
}

std::string Layer::key() const { return layer_key(own_, target_); }

std::string Layer::description() const {
  const auto sizes_of = [&](const Tensor& value) {
    const int64_t block = own_.storage.layouts.of(value).block;
    return fmt::format("{}{}", fmt::join(value.capacity(), "x"),
                       1 < block && block < value.capacity(1) ? fmt::format(" by {}", block) : "");
  };
  const Tensor input = primitive() != nullptr ? primitive()->operands[0] : boundary_of(own_.graph, group()).front();
  return fmt::format("{}{}: {} -> {}", operators_of(origins()), describe_window(primitive()), sizes_of(input),
                     sizes_of(result()));
}

std::vector<std::pair<std::string_view, Candidate>> Layer::candidates() const {
  std::vector<std::pair<std::string_view, Candidate>> candidates;
  const std::optional<Workload> workload = make_workload(own_.graph, own_.storage, group(), target_);
  if (!workload) return candidates;
  for (const Algorithm& algorithm : algorithms_for(*workload)) {
    OrRefusal<Candidate> answer = algorithm.candidate(*workload);
    if (auto* candidate = std::get_if<Candidate>(&answer))
      candidates.emplace_back(algorithm.name, std::move(*candidate));
  }
  return candidates;
}

std::vector<Step> Layer::steps(const std::optional<Choice>& choice) const {
  GroupedGraph scheduled = own_;
  scheduled.groups.front().tuned = choice;
  return make_steps(scheduled, target_, Packing::skipped).steps;
}

int64_t Layer::flops() const {
  int64_t total = 0;
  for (const Node& node : own_.graph.nodes) total += count_flops(node.definition);
  return total;
}

Layers layers_of(const GroupedGraph& grouped, const Target& target) {
  const GroupedGraph stored = with_storage(grouped);
  const auto has_fixed_place = [&](const Tensor& value) {
    return loads_in({stored.storage.offset(value, axes_for(value.shape()))}).empty();
  };
  Layers layers;
  for (const Group& group : stored.groups) {
    const std::vector<Tensor> boundary = boundary_of(stored.graph, group);
    if (group.is_transfer() || boundary.back().is_extent() || boundary.back().element_capacity() == 0 ||
        std::ranges::any_of(boundary, is_reserved))
      continue;
    Layer layer(stored.graph, stored.storage, group, target);
    const bool stands_alone =
        is_layer(stored.graph, group) && std::ranges::all_of(boundary, has_fixed_place) && !layer.candidates().empty();
    (stands_alone ? layers.fixed : layers.others).push_back(std::move(layer));
  }
  return layers;
}

}  // namespace kiln
