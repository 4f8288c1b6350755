#include "graph/onnx/conditional.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/control/variables.h"
#include "ir/printer.h"
#include "ops/extents.h"
#include "ops/operators/checks.h"

namespace kiln {
namespace {

const ModelGraph& branch_of(const ModelNode& node, std::string_view name) {
  const auto branch = std::ranges::find(node.graphs, name, &ModelGraph::attribute);
  expect(branch != node.graphs.end(), "attribute '{}' is missing", name);
  expect(branch->inputs.empty() && branch->outputs.size() == node.outputs.size(),
         "'{}' must have no inputs and {} outputs", name, node.outputs.size());
  return *branch;
}

Expr condition_of(Walk& walk, const ModelNode& node) {
  expect(node.inputs.size() == 1 && !node.inputs[0].empty(), "the condition must be the only input");
  return only_element(*walk.context().builder, walk.value(node.inputs[0]), boolean, "the condition");
}

std::vector<Tensor> define_branch(Walk& walk, const ModelGraph& branch, const Expr& is_taken) {
  return walk.define_nested(branch, {}, walk.guard() && is_taken);
}

Tensor selected(const Expr& condition, const Tensor& a, const Tensor& b) {
  Shape shape;
  for (size_t d = 0; d < a.rank(); ++d) shape.push_back(as_extent(select(condition, a.extent(d), b.extent(d))));
  return compute(shape, [&](const Index& i) {
    // Where there is an element at all, a branch that is always empty was not taken.
    if (a.element_capacity() == 0) return b[i];
    if (b.element_capacity() == 0) return a[i];
    if (a.shape() == b.shape()) return select(condition, a[i], b[i]);
    return select(condition, a.read_or(i, 0), b.read_or(i, 0));
  });
}

/// A branch as it lies in the graph.
struct Branch {
  GraphBuilder::Mark start;
  std::vector<Tensor> results;
};

Branch add_branch(Walk& walk, const ModelGraph& graph, const Expr& is_taken) {
  GraphBuilder& builder = *walk.context().builder;
  Branch branch{builder.mark(), define_branch(walk, graph, is_taken)};
  builder.end_scope(branch.start);
  return branch;
}

void require_alike(const Walk& walk, const Tensor& condition, const Tensor& a, const Tensor& b) {
  if (a.type() == b.type() && a.rank() == b.rank()) return;
  if (walk.context().builder->source(condition) < Source::data) {
    walk.context().fix_inputs_behind("the condition, which decides a rank or a type,", condition);
  }
  throw InputError(fmt::format("one branch gives {} and the other {}", describe(a), describe(b)),
                   "give them the same type and rank, or make the condition a constant");
}

/// Whether all since `start` may run for nothing. A loop might never end, and a reserved value might not fit.
bool may_speculate(const GraphBuilder& builder, const GraphBuilder::Mark& start) {
  constexpr double most_flops = 1e7;  // About what a return to the host costs a GPU.
  double flops = 0;
  for (const Node& node : builder.nodes_since(start)) {
    if (is_reserved(node.value)) return false;
    flops += static_cast<double>(count_flops(node.definition));
  }
  return flops <= most_flops && builder.mark().controls == start.controls;
}

/// The results' shapes are known only after both branches, so the first assigns them in a body of its own.
std::vector<Tensor> add_controls(GraphBuilder& builder, const Origin& origin, const Branch& first, const Branch& second,
                                 const Tensor& takes_first, const Tensor& takes_second) {
  builder.add_control({Control::Kind::branch, {takes_second}, origin}, second.start);
  builder.add_control({Control::Kind::end}, second.start);
  builder.add_control({Control::Kind::branch, {takes_first}, origin}, first.start);

  std::vector<ControlVariable> variables;
  std::vector<Tensor> results;
  for (size_t k = 0; k < first.results.size(); ++k) {
    variables.emplace_back(first.results[k].type(), first.results[k].shape()).widen_for(second.results[k].shape());
    results.push_back(variables.back().value());
  }
  ControlWriter writer(builder, origin);
  const auto assign_and_end = [&](const Branch& branch) {
    for (size_t k = 0; k < variables.size(); ++k) writer.assign(variables[k], branch.results[k]);
    writer.commit();
    writer.end();
    builder.end_scope(first.start);
  };
  assign_and_end(second);
  writer.begin(Control::Kind::branch, takes_first);
  assign_and_end(first);
  return results;
}

}  // namespace

Expr only_element(const GraphBuilder& builder, const Tensor& tensor, Type type, std::string_view what) {
  expect(tensor.type() == type && volume(tensor.shape()).is(1), "{} is {}, but must be one {}", what, describe(tensor),
         to_string(type));
  return builder.element(tensor, Index(tensor.rank(), 0));
}

std::vector<Tensor> define_if(Walk& walk, const ModelNode& node) {
  const ModelGraph& then_branch = branch_of(node, "then_branch");
  const ModelGraph& else_branch = branch_of(node, "else_branch");
  expect(node.attributes.size() == 2, "it has an attribute other than its branches");
  const Expr condition = condition_of(walk, node);
  if (condition.as_integer()) return walk.define_in_place(condition.is(1) ? then_branch : else_branch, {});

  GraphBuilder& builder = *walk.context().builder;
  const Origin origin{node.name, node.op_type};
  const Tensor takes_then = ControlWriter(builder, origin).scalar(condition);
  const Tensor takes_else = ControlWriter(builder, origin).scalar(!condition);
  const Branch if_true = add_branch(walk, then_branch, condition);
  const Branch if_false = add_branch(walk, else_branch, !condition);
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    require_alike(walk, takes_then, if_true.results[k], if_false.results[k]);
  }
  if (!may_speculate(builder, if_true.start))
    return add_controls(builder, origin, if_true, if_false, takes_then, takes_else);

  Definition selection;
  for (size_t k = 0; k < node.outputs.size(); ++k)
    selection.outputs.push_back(selected(condition, if_true.results[k], if_false.results[k]));
  return builder.add(selection, origin);
}

}  // namespace kiln
