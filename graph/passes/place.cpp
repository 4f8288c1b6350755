#include "graph/passes/place.h"

#include <algorithm>

#include "graph/passes/minimum_cut.h"

namespace kiln {
namespace {

// Round figures for a small board with an integrated GPU. They are assumptions, and only their ratios matter.
constexpr double transfer_seconds = 50e-6;
constexpr double transfer_bytes_per_second = 4e9;
constexpr double cpu_flops_per_second = 10e9;
constexpr double gpu_flops_per_second = 100e9;
constexpr double routine_flops_per_element = 16;
constexpr double forbidden_seconds = 1e12;

constexpr size_t cpu_side = MinimumCut::source;
constexpr size_t gpu_side = MinimumCut::sink;

bool is_convolution(const Node& node) {
  return node.primitive && std::holds_alternative<Convolution>(node.primitive->kind);
}

double seconds_saved_on_gpu(const Node& node) {
  const double flops = node.definition.is_routine()
                           ? routine_flops_per_element * static_cast<double>(node.value.element_capacity())
                           : static_cast<double>(count_flops(node.definition));
  return flops / cpu_flops_per_second - flops / gpu_flops_per_second;
}

PlacementCosts assumed_costs(const Graph& graph, const std::vector<Group>& groups) {
  PlacementCosts costs{.seconds_for_transfer = transfer_seconds, .seconds_for_byte = 1 / transfer_bytes_per_second};
  for (const Group& group : groups) {
    double& saved = costs.seconds_saved.emplace_back();
    for (const size_t node : group.nodes) saved += seconds_saved_on_gpu(graph.nodes[node]);
  }
  return costs;
}

class Placer {
 public:
  Placer(const Graph& graph, std::vector<Group>& groups, PlacementCosts costs, bool is_measured)
      : graph_(graph), groups_(groups), costs_(std::move(costs)), is_measured_(is_measured) {
    for (const Port& output : graph.outputs) values_[output.value].is_output = true;
    for (size_t group = 0; group < groups.size(); ++group) {
      values_[result_of(group)].writer = group;
      for (const Tensor& input : inputs_of(graph, groups[group])) values_[input].readers.push_back(group);
    }
  }

  void run() {
    for (Group& group : groups_) {
      group.fallback = fallback_of(origins_of(graph_, group));
      group.device = group.fallback == Fallback::none ? Device::gpu : Device::cpu;
    }
    // Outputs go both first, so that they are not weighed, and last, to follow what moved.
    place_repeated_outputs();
    move_what_is_cheaper_on_cpu();
    place_repeated_outputs();
  }

 private:
  struct Value {
    std::optional<size_t> writer;  ///< A model's input has none, nor has a constant.
    std::vector<size_t> readers;
    bool is_output = false;
  };

  [[nodiscard]] const Tensor& result_of(size_t group) const { return graph_.nodes[groups_[group].root()].value; }

  [[nodiscard]] std::vector<size_t> neighbours_of(size_t group) const {
    std::vector<size_t> neighbours = values_.at(result_of(group)).readers;
    for (const Tensor& input : inputs_of(graph_, groups_[group])) {
      if (const std::optional<size_t> writer = values_.at(input).writer) neighbours.push_back(*writer);
    }
    return neighbours;
  }

  /// Nothing overrules the user on the layers for which a GPU was chosen.
  [[nodiscard]] bool may_move(const Group& group) const {
    return group.device == Device::gpu &&
           std::ranges::none_of(group.nodes, [&](size_t node) { return is_convolution(graph_.nodes[node]); });
  }

  /// Each group's vertex. Assumed costs are so rough that they decide only for groups that can reach a fallback without
  /// passing a convolution.
  std::vector<size_t> add_vertices(MinimumCut& cut) const {
    std::vector<size_t> vertices;
    std::vector<size_t> reached;
    for (const Group& group : groups_) {
      if (group.fallback != Fallback::none) reached.push_back(vertices.size());
      const size_t side = group.device == Device::gpu ? gpu_side : cpu_side;
      vertices.push_back(is_measured_ && may_move(group) ? cut.add_vertex() : side);
    }
    for (size_t next = 0; next < reached.size(); ++next) {
      for (const size_t group : neighbours_of(reached[next])) {
        if (vertices[group] != gpu_side || !may_move(groups_[group])) continue;
        vertices[group] = cut.add_vertex();
        reached.push_back(group);
      }
    }
    return vertices;
  }

  void add_transfer(const Tensor& tensor, const std::vector<size_t>& vertices, MinimumCut& cut) const {
    if (graph_.constants.contains(tensor) || !values_.contains(tensor)) return;
    const Value& value = values_.at(tensor);
    std::vector<size_t> holders = {value.writer ? vertices[*value.writer] : cpu_side};
    if (value.is_output) holders.push_back(cpu_side);
    for (const size_t reader : value.readers) holders.push_back(vertices[reader]);
    const auto bytes = static_cast<double>(tensor.element_capacity() * tensor.type().bytes());
    cut.tie(holders, costs_.seconds_for_transfer + bytes * costs_.seconds_for_byte);
  }

  void move_what_is_cheaper_on_cpu() {
    MinimumCut cut;
    const std::vector<size_t> vertices = add_vertices(cut);
    if (std::ranges::all_of(vertices, [](size_t vertex) { return vertex <= gpu_side; })) return;
    for (const Port& input : graph_.inputs) add_transfer(input.value, vertices, cut);
    for (size_t group = 0; group < groups_.size(); ++group) {
      add_transfer(result_of(group), vertices, cut);
      if (const double saved = costs_.seconds_saved[group]; saved > 0) {
        cut.add_edge(vertices[group], gpu_side, saved);
      } else {
        cut.add_edge(cpu_side, vertices[group], -saved);
      }
      if (const Node& root = graph_.nodes[groups_[group].root()]; root.primitive && is_join(root)) {
        for (const Tensor& part : root.primitive->operands)
          cut.tie({vertices[group], vertices[values_.at(part).writer.value_or(group)]}, forbidden_seconds);
      }
    }
    const std::vector<bool> is_on_cpu_side = std::move(cut).solve();
    for (size_t group = 0; group < groups_.size(); ++group) {
      if (groups_[group].device == Device::cpu || !is_on_cpu_side[vertices[group]]) continue;
      groups_[group].device = Device::cpu;
      groups_[group].fallback = is_measured_ ? Fallback::faster_on_cpu : Fallback::costly_copies;
    }
  }

  void place_repeated_outputs() {
    for (Group& group : groups_) {
      // Only what makes an output comes from no ONNX node.
      if (!origins_of(graph_, group).empty()) continue;
      const std::vector<Tensor> inputs = inputs_of(graph_, group);
      if (uses_reserved(graph_.nodes[group.root()]) ||
          std::ranges::all_of(inputs, [&](const Tensor& input) { return is_on_cpu(values_.at(input)); }))
        group.device = Device::cpu;
    }
  }

  [[nodiscard]] bool is_on_cpu(const Value& value) const {
    const auto runs_on_cpu = [&](size_t group) { return groups_[group].device == Device::cpu; };
    return !value.writer || runs_on_cpu(*value.writer) || value.is_output ||
           std::ranges::any_of(value.readers, runs_on_cpu);
  }

  const Graph& graph_;
  std::vector<Group>& groups_;
  PlacementCosts costs_;
  bool is_measured_;
  std::unordered_map<Tensor, Value> values_;
};

}  // namespace

void place(const Graph& graph, std::vector<Group>& groups) {
  Placer(graph, groups, assumed_costs(graph, groups), /*is_measured=*/false).run();
}

void place(const Graph& graph, std::vector<Group>& groups, const PlacementCosts& measured) {
  Placer(graph, groups, measured, /*is_measured=*/true).run();
}

}  // namespace kiln
