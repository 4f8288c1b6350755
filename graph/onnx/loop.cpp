#include "graph/onnx/loop.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string>
#include <variant>

#include "graph/control/accumulator.h"
#include "graph/onnx/conditional.h"
#include "ir/printer.h"
#include "ops/extents.h"
#include "ops/indexing.h"
#include "ops/operators/checks.h"

namespace kiln {
namespace {

/// The node's inputs and the body's both begin with a count and a condition, and the body's outputs with a condition.
constexpr size_t first_carried_input = 2;
constexpr size_t first_result = 1;

/// No loop gets this far, and arithmetic on the trip's number stays clear of overflow.
constexpr int64_t endless = int64_t{1} << 60;

int64_t count_uses(const ModelGraph& graph, const std::string& name) {
  int64_t uses = std::ranges::count(graph.outputs, name);
  for (const ModelNode& node : graph.nodes) {
    uses += std::ranges::count(node.inputs, name);
    for (const ModelGraph& nested : node.graphs) uses += std::ranges::count(nested.captures, name);
  }
  return uses;
}

/// If all that a trip does with a carried value is to put more rows after it, their name. Otherwise empty.
std::string rows_added_to(const ModelGraph& body, size_t carried) {
  const std::string& before = body.inputs[first_carried_input + carried];
  const std::string& after = body.outputs[first_result + carried];
  if (count_uses(body, before) != 1 || count_uses(body, after) != 1) return "";
  for (const ModelNode& node : body.nodes) {
    if (node.op_type != "Concat" || node.outputs != std::vector{after}) continue;
    const auto axis = node.attributes.find("axis");
    const int64_t* along = axis != node.attributes.end() ? std::get_if<int64_t>(&axis->second) : nullptr;
    if (along != nullptr && *along == 0 && node.attributes.size() == 1 && node.inputs.size() == 2 &&
        node.inputs[0] == before)
      return node.inputs[1];
  }
  return "";
}

/// The node's results are numbered: first the carried values, then the scan outputs.
class LoopBuilder {
 public:
  LoopBuilder(Walk& walk, const ModelNode& node)
      : walk_(walk),
        builder_(*walk.context().builder),
        writer_(builder_, {node.name, node.op_type}),
        body_(node.graphs[0]) {
    limit_ =
        node.inputs[0].empty() ? endless : only_element(builder_, walk.value(node.inputs[0]), int64, "the trip count");
    starts_ = node.inputs[1].empty() ? truth(true)
                                     : only_element(builder_, walk.value(node.inputs[1]), boolean, "the condition");
    most_trips_ = std::clamp<int64_t>(limit_.range().max, 0, endless);
    trip_ = ControlVariable(placeholder("trip", int64, {}, {0, std::max<int64_t>(most_trips_ - 1, 0)}));
    for (size_t k = 0; first_carried_input + k < node.inputs.size(); ++k) {
      expect(!node.inputs[first_carried_input + k].empty(), "carried value {} is missing", k);
      const Tensor& initial = initial_.emplace_back(walk.value(node.inputs[first_carried_input + k]));
      if (const std::string rows = rows_added_to(body_, k); !rows.empty()) {
        body_.outputs[first_result + k] = rows;
      } else {
        carried_.try_emplace(k, initial.type(), initial.shape());
      }
    }
  }

  std::vector<Tensor> run() && {
    Trip trial = try_trip();
    while (widen_for(trial)) trial = try_trip();
    add_accumulators(trial);

    writer_.assign(trip_, 0);
    writer_.assign(goes_on_, starts_ && 0 < limit_);
    for (const auto& [k, variable] : carried_) writer_.assign(variable, initial_[k]);
    for (const auto& [k, accumulator] : accumulators_) accumulator.start(writer_);
    writer_.commit();
    add_loop();

    std::vector<Tensor> results(trial.results.size());
    for (const auto& [k, variable] : carried_) results[k] = variable.value();
    for (const auto& [k, accumulator] : accumulators_) results[k] = accumulator.result();
    return results;
  }

 private:
  struct Trip {
    Expr goes_on;
    std::vector<Tensor> results;  ///< For an accumulator, the rows to add.
  };

  Tensor value_in_body(const std::string& name) {
    const auto position = static_cast<size_t>(std::ranges::find(body_.inputs, name) - body_.inputs.begin());
    if (position == body_.inputs.size()) return walk_.value(name);
    if (position >= first_carried_input) return carried_.at(position - first_carried_input).value();
    return position == 0 ? trip_.value() : writer_.scalar(truth(true));
  }

  Trip define_trip() {
    // The guard is true in every trip. It keeps a requirement that cannot hold from stopping a loop with no trips.
    const auto outside = [&](const std::string& name) { return value_in_body(name); };
    const std::vector<Tensor> outputs = Walk(walk_.context(), body_, outside, goes_on_.value()[{}]).run();
    Trip trip{only_element(builder_, outputs[0], boolean, "the body's condition"),
              {outputs.begin() + first_result, outputs.end()}};
    for (Tensor& scan : trip.results | std::views::drop(initial_.size())) {
      const Tensor row = compute(join({1}, scan.shape()), [&](const Index& i) { return scan[tail(i, 1)]; });
      scan = writer_.value_of(row);
    }
    return trip;
  }

  /// Leaves nothing in the graph, so only the types and shapes may be used.
  Trip try_trip() {
    const GraphBuilder::Mark start = builder_.mark();
    Trip trip = define_trip();
    builder_.roll_back(start);
    return trip;
  }

  bool widen_for(const Trip& trip) {
    bool has_changed = false;
    for (auto& [k, variable] : carried_) {
      const Tensor& next = trip.results[k];
      if (next.type() != variable.value().type() || next.rank() != variable.value().rank()) {
        throw InputError(
            fmt::format("a trip turns carried value {} from {} into {}", k, describe(variable.value()), describe(next)),
            "start it with the type and rank that a trip gives it");
      }
      has_changed = variable.widen_for(next.shape()) || has_changed;
    }
    return has_changed;
  }

  void add_accumulators(const Trip& trip) {
    TripCount trips{most_trips_};
    if (starts_.is(1) && trip.goes_on.is(1) && !reads_data(limit_)) trips.exact = greater(limit_, 0);
    for (size_t k = 0; k < trip.results.size(); ++k) {
      if (!carried_.contains(k))
        accumulators_.try_emplace(k, k < initial_.size() ? initial_[k] : Tensor(), trip.results[k], trips);
    }
  }

  void add_loop() {
    writer_.begin(Control::Kind::loop, goes_on_.value());
    const GraphBuilder::Mark start = builder_.mark();
    const Trip trip = define_trip();
    const Expr number = trip_.value()[{}];
    for (const auto& [k, accumulator] : accumulators_) accumulator.add(writer_, trip.results[k], equal(number, 0));
    for (const auto& [k, variable] : carried_) writer_.assign(variable, trip.results[k]);
    writer_.assign(trip_, number + 1);
    writer_.assign(goes_on_, trip.goes_on && number + 1 < limit_);
    writer_.commit();
    builder_.end_scope(start);
    writer_.end();
  }

  Walk& walk_;
  GraphBuilder& builder_;
  ControlWriter writer_;
  ModelGraph body_;  ///< Where a carried value is only extended, its output is the new rows.
  Expr limit_;
  Expr starts_;
  int64_t most_trips_ = 0;
  ControlVariable trip_{int64, {}};
  ControlVariable goes_on_{boolean, {}};
  std::vector<Tensor> initial_;
  std::map<size_t, ControlVariable> carried_;
  std::map<size_t, Accumulator> accumulators_;
};

}  // namespace

std::vector<Tensor> define_loop(Walk& walk, const ModelNode& node) {
  expect(node.attributes.size() == 1 && node.graphs.size() == 1 && node.graphs[0].attribute == "body",
         "its only attribute must be the graph 'body'");
  expect(node.inputs.size() >= first_carried_input,
         "it needs a trip count and a condition, though either may be empty");
  const ModelGraph& body = node.graphs[0];
  const size_t results = std::max(node.outputs.size(), node.inputs.size() - first_carried_input);
  expect(body.inputs.size() == node.inputs.size() && body.outputs.size() >= first_result + results,
         "'body' must have {} inputs and at least {} outputs", node.inputs.size(), first_result + results);
  return LoopBuilder(walk, node).run();
}

}  // namespace kiln
