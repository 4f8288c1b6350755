// One group, cut loose from its model, so that a tuner can schedule it again and again.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/fused_graph.h"

namespace kiln {

/// Whether a group is a kernel of plain stages, whose sizes are all known at compile time.
bool is_layer(const Graph& graph, const Group& group);
/// The group's primitive, if it has one.
const Primitive* primitive_of(const Graph& graph, const Group& group);

class Layer {
 public:
  /// `is_layer` must accept the group.
  Layer(const Graph& graph, const StoragePlan& storage, const Group& group, Target target);

  /// All that its kernels depend on, as text: stages, shapes, types and offsets, but no name and no weight.
  [[nodiscard]] std::string structure() const;
  /// For example "Conv+Relu 3x3/2: 1x64x56x56 -> 1x128x28x28".
  [[nodiscard]] std::string description() const;

  /// By implementation, leaving out those that refuse.
  [[nodiscard]] std::vector<std::pair<std::string_view, Offer>> offers() const;
  /// Its steps in a program, with no weights packed.
  [[nodiscard]] std::vector<Step> steps(const std::optional<TunedSchedule>& tuned) const;

  [[nodiscard]] int64_t flops() const;
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] Device device() const { return group_.device; }
  [[nodiscard]] std::vector<Origin> origins() const { return origins_of(graph_, group_); }
  /// The value that it has in the model's graph.
  [[nodiscard]] const Tensor& result() const { return graph_.nodes.back().value; }
  /// The placeholders that its steps read, in an order that no schedule changes.
  [[nodiscard]] std::vector<Tensor> inputs() const { return inputs_of(graph_, group_); }
  [[nodiscard]] const Arrays& constants() const { return graph_.constants; }
  [[nodiscard]] const Primitive* primitive() const { return primitive_of(graph_, group_); }

 private:
  [[nodiscard]] StoragePlan storage() const { return {layouts_, places_, halves_}; }
  void copy_storage(const Tensor& own, const Tensor& original, const StoragePlan& plan);

  Graph graph_;
  Layouts layouts_;
  Places places_;
  HalfValues halves_;
  Group group_;
  Target target_;
};

struct Layers {
  std::vector<Layer> fixed;
  size_t varying = 0;  ///< Those that are left out, because a size or a place is known only at run time.
};

/// The groups that compute a convolution, a pooling or a matrix product, in order.
Layers primitive_layers(const FusedGraph& fused, const Target& target);

}  // namespace kiln
