// One group, cut loose from its model, so that a tuner can schedule it again and again.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "graph/grouped_graph.h"
#include "graph/passes/fuse.h"
#include "graph/plan/plan.h"
#include "graph/storage.h"
#include "ir/interpreter.h"
#include "ops/implementation.h"

namespace kiln {

/// Whether a group is a kernel of plain stages, whose sizes are all known at compile time.
bool is_layer(const Graph& graph, const Group& group);
/// The same, except that dimensions may be open.
bool is_fixed_or_open_layer(const Graph& graph, const Group& group);
/// The group's primitive, if it has one.
const Primitive* primitive_of(const Graph& graph, const Group& group);

class Layer {
 public:
  /// The group must be a kernel that touches no reserved value.
  Layer(const Graph& graph, const Storage& storage, const Group& group, Target target);

  /// What it computes and for what, in words that no pass or printer decides. Layers with equal keys have the same
  /// schedules to choose from, in any model. docs/tuning.md has the form.
  [[nodiscard]] std::string key() const;
  /// For example "Conv+Relu 3x3/2: 1x64x56x56 -> 1x128x28x28".
  [[nodiscard]] std::string description() const;

  /// By implementation, leaving out those that refuse.
  [[nodiscard]] std::vector<std::pair<std::string_view, Candidate>> candidates() const;
  /// Its steps in a plan, with no weights packed.
  [[nodiscard]] std::vector<Step> steps(const std::optional<Choice>& choice) const;

  [[nodiscard]] int64_t flops() const;
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const NumericOptions& numerics() const { return own_.storage.numerics; }
  [[nodiscard]] Device device() const { return group().device; }
  [[nodiscard]] std::vector<Origin> origins() const { return origins_of(own_.graph, group()); }
  /// The value that it has in the model's graph.
  [[nodiscard]] const Tensor& result() const { return own_.graph.nodes.back().value; }
  /// The placeholders that its steps read, in an order that no schedule changes.
  [[nodiscard]] std::vector<Tensor> inputs() const { return inputs_of(own_.graph, group()); }
  [[nodiscard]] const Arrays& constants() const { return own_.graph.constants; }
  [[nodiscard]] const Primitive* primitive() const { return primitive_of(own_.graph, group()); }

 private:
  [[nodiscard]] const Group& group() const { return own_.groups.front(); }
  void copy_storage(const Tensor& own, const Tensor& original, const Storage& storage);

  GroupedGraph own_;
  Target target_;
};

/// The groups that a tuner can schedule, in order.
struct Layers {
  std::vector<Layer> fixed;  ///< Convolutions, poolings and matrix products that can be timed alone, on made-up data.
  /// Those with run-time sizes, routines, and generic kernels. Their data matter, so they are timed in their model.
  std::vector<Layer> others;
};

Layers layers_of(const GroupedGraph& grouped, const Target& target);

}  // namespace kiln
