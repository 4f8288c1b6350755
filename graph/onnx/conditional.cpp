#include "graph/onnx/conditional.h"

#include <algorithm>
#include <string_view>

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
  const Tensor condition = walk.value(node.inputs[0]);
  expect(condition.type() == boolean && volume(condition.shape()).is(1), "the condition is {}, but must be one bool",
         describe(condition));
  return walk.context().builder->element(condition, Index(condition.rank(), 0));
}

std::vector<Tensor> define_branch(Walk& walk, const ModelGraph& branch, const Expr& is_taken) {
  const auto outside = [&](const std::string& name) { return walk.value(name); };
  return Walk(walk.context(), branch, outside, walk.guard() && is_taken).run();
}

Tensor selected(const Expr& condition, const Tensor& a, const Tensor& b) {
  if (a.type() != b.type() || a.rank() != b.rank()) {
    throw InputError(fmt::format("one branch gives {} and the other {}", describe(a), describe(b)),
                     "give them the same type and rank, or make the condition a constant");
  }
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

}  // namespace

std::vector<Tensor> define_if(Walk& walk, const ModelNode& node) {
  const ModelGraph& then_branch = branch_of(node, "then_branch");
  const ModelGraph& else_branch = branch_of(node, "else_branch");
  expect(node.attributes.size() == 2, "it has an attribute other than its branches");
  const Expr condition = condition_of(walk, node);
  if (condition.as_integer()) return define_branch(walk, condition.is(1) ? then_branch : else_branch, truth(true));

  const std::vector<Tensor> if_true = define_branch(walk, then_branch, condition);
  const std::vector<Tensor> if_false = define_branch(walk, else_branch, !condition);
  Definition selection;
  for (size_t k = 0; k < if_true.size(); ++k) selection.outputs.push_back(selected(condition, if_true[k], if_false[k]));
  return walk.context().builder->add(selection, {node.name, node.op_type});
}

}  // namespace kiln
