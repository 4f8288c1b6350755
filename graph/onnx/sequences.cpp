#include "graph/onnx/sequences.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "graph/limits.h"
#include "graph/onnx/walk.h"
#include "ir/printer.h"
#include "ops/operators/checks.h"

namespace kiln {
namespace {

using Tensors = std::vector<Tensor>;

/// One node, with its attributes checked as an operator's are.
class SequenceNode {
 public:
  SequenceNode(Walk& walk, const ModelNode& node, size_t least_inputs, size_t most_inputs)
      : walk_(walk), node_(node), attributes_(walk.context().opset, {}, node.attributes, {}, *walk.context().builder) {
    expect(least_inputs <= node.inputs.size() && node.inputs.size() <= most_inputs, "it has {} inputs",
           node.inputs.size());
    for (size_t position = 0; position < least_inputs; ++position)
      expect(has(position), "input {} is missing", position);
  }

  Call& attributes() { return attributes_; }
  [[nodiscard]] bool has(size_t position) const {
    return position < node_.inputs.size() && !node_.inputs[position].empty();
  }
  Tensor tensor(size_t position) { return walk_.value(node_.inputs[position]); }

  Tensors sequence(size_t position) {
    const Tensors* elements = walk_.context().sequences->find(walk_.value_or_sequence(node_.inputs[position]));
    expect(elements != nullptr, "input {} is no sequence", position);
    return *elements;
  }

  /// An input that is one integer, known when compiling.
  int64_t integer(size_t position) {
    const Tensor value = tensor(position);
    expect(value.type().is_signed() && volume(value.shape()).is(1), "input {} is {}, but must be one index", position,
           describe(value));
    const Array* known = walk_.context().builder->constant(value);
    if (known == nullptr) walk_.demand_constant(node_.inputs[position]);
    return known->integers()[0];
  }

  /// Counted from the front. It may equal `length` if `may_be_end`.
  ptrdiff_t place(size_t position, int64_t length, bool may_be_end = false) {
    const int64_t given = integer(position);
    expect(-length <= given && given < length + (may_be_end ? 1 : 0), "the position {} is outside a sequence of {}",
           given, length);
    return given < 0 ? given + length : given;
  }

  Tensor list(const Integers& values) {
    return walk_.context().builder->add_constant(Array::of_integers({std::ssize(values)}, values));
  }

  Tensors use(std::string_view op_type, const Tensors& inputs, const Attributes& attributes = {}, size_t outputs = 1) {
    return walk_.use(node_, op_type, inputs, attributes, outputs);
  }

  Tensor stacked(Tensors elements, int64_t axis) {
    for (Tensor& element : elements) element = use("Unsqueeze", {element, list({axis})})[0];
    return use("Concat", elements, {{"axis", axis}})[0];
  }

  Tensors finish(Tensors results) {
    std::move(attributes_).finish({});
    expect(node_.outputs.size() <= results.size(), "it has {} outputs", node_.outputs.size());
    return results;
  }

  Tensors finish_with_sequence(Tensors elements) {
    return finish({walk_.context().sequences->add(std::move(elements))});
  }

 private:
  Walk& walk_;
  const ModelNode& node_;
  Call attributes_;
};

Tensors empty(Walk& walk, const ModelNode& model_node) {
  SequenceNode node(walk, model_node, 0, 0);
  node.attributes().ignore_attribute("dtype");  // The elements bring their own.
  return node.finish_with_sequence({});
}

Tensors construct(Walk& walk, const ModelNode& model_node) {
  const size_t count = model_node.inputs.size();
  SequenceNode node(walk, model_node, count, count);
  Tensors elements(count);
  for (size_t position = 0; position < count; ++position) elements[position] = node.tensor(position);
  return node.finish_with_sequence(std::move(elements));
}

Tensors insert(Walk& walk, const ModelNode& model_node) {
  SequenceNode node(walk, model_node, 2, 3);
  Tensors elements = node.sequence(0);
  const ptrdiff_t place = node.has(2) ? node.place(2, std::ssize(elements), true) : std::ssize(elements);
  elements.insert(elements.begin() + place, node.tensor(1));
  return node.finish_with_sequence(std::move(elements));
}

Tensors erase(Walk& walk, const ModelNode& model_node) {
  SequenceNode node(walk, model_node, 1, 2);
  Tensors elements = node.sequence(0);
  expect(!elements.empty(), "the sequence is empty");
  elements.erase(elements.begin() + (node.has(1) ? node.place(1, std::ssize(elements)) : std::ssize(elements) - 1));
  return node.finish_with_sequence(std::move(elements));
}

Tensors element_at(Walk& walk, const ModelNode& model_node) {
  SequenceNode node(walk, model_node, 2, 2);
  const Tensors elements = node.sequence(0);
  const Tensor position = node.tensor(1);
  const auto is_like_first = [&](const Tensor& each) { return each.shape() == elements.front().shape(); };
  if (walk.context().builder->constant(position) != nullptr || elements.empty() ||
      !std::ranges::all_of(elements, is_like_first))
    return node.finish({elements[node.place(1, std::ssize(elements))]});
  return node.finish(
      node.use("Gather", {node.stacked(elements, 0), node.use("Reshape", {position, node.list({})})[0]}));
}

Tensors length(Walk& walk, const ModelNode& model_node) {
  SequenceNode node(walk, model_node, 1, 1);
  return node.finish({walk.context().builder->add_constant(Array::of_integers({}, {std::ssize(node.sequence(0))}))});
}

Tensors concatenate(Walk& walk, const ModelNode& model_node) {
  SequenceNode node(walk, model_node, 1, 1);
  const auto axis = node.attributes().attribute<int64_t>("axis");
  const Tensors elements = node.sequence(0);
  expect(!elements.empty(), "the sequence is empty");
  if (node.attributes().flag("new_axis")) return node.finish({node.stacked(elements, axis)});
  return node.finish(node.use("Concat", elements, {{"axis", axis}}));
}

void check_length(int64_t length) {
  if (length <= most_node_inputs) return;
  throw InputError(fmt::format("a sequence of {} is beyond the limit of {}", length, most_node_inputs),
                   "export the model with a tensor in its place");
}

/// The second input is a list of sizes, or one size for all but the last part. Without it, the size is 1.
Tensors split(Walk& walk, const ModelNode& model_node) {
  SequenceNode node(walk, model_node, 1, 2);
  const Tensor x = node.tensor(0);
  const auto axis = static_cast<int64_t>(checked_axis(node.attributes().attribute("axis", 0), x.rank()));
  const bool keeps_axis = node.attributes().flag("keepdims", true) || node.has(1);
  Tensor sizes = node.has(1) ? node.tensor(1) : Tensor();
  if (!sizes.defined() || sizes.rank() == 0) {
    const int64_t size = node.has(1) ? node.integer(1) : 1;
    expect(size > 0, "the size of a part is {}", size);
    const int64_t extent = fixed_extent(x.extent(axis));
    check_length(extent / size);
    Integers list(extent / size, size);
    if (extent % size > 0) list.push_back(extent % size);
    sizes = node.list(list);
  }
  const int64_t count = fixed_extent(sizes.extent(0));
  check_length(count);
  Tensors parts = count > 0 ? node.use("Split", {x, sizes}, {{"axis", axis}}, count) : Tensors();
  for (Tensor& part : parts) part = keeps_axis ? part : node.use("Squeeze", {part, node.list({axis})})[0];
  return node.finish_with_sequence(std::move(parts));
}

Tensors map(Walk& walk, const ModelNode& model_node) {
  const size_t count = model_node.inputs.size();
  SequenceNode node(walk, model_node, std::max<size_t>(count, 1), count);
  node.attributes().ignore_attribute("body");
  expect(model_node.graphs.size() == 1 && model_node.graphs[0].inputs.size() == count, "'body' must have {} inputs",
         count);
  const ModelGraph& body = model_node.graphs[0];
  Sequences& sequences = *walk.context().sequences;
  std::vector<Tensors> results(body.outputs.size());
  for (size_t k = 0, length = node.sequence(0).size(); k < length; ++k) {
    Tensors inputs;
    for (const std::string& name : model_node.inputs) {
      const Tensors* elements = sequences.find(inputs.emplace_back(walk.value_or_sequence(name)));
      if (elements == nullptr) continue;
      expect(elements->size() == length, "the sequences differ in length");
      inputs.back() = (*elements)[k];
    }
    const Tensors outputs = walk.define_nested(body, inputs, walk.guard());
    for (size_t output = 0; output < outputs.size(); ++output) results[output].push_back(outputs[output]);
  }
  Tensors outputs;
  for (Tensors& elements : results) outputs.push_back(sequences.add(std::move(elements)));
  return node.finish(std::move(outputs));
}

}  // namespace

Tensor Sequences::add(std::vector<Tensor> elements) {
  check_length(std::ssize(elements));
  // Each insertion makes a copy.
  entries_ += elements.size();
  if (entries_ > most_node_inputs * most_node_inputs)
    throw InputError("the model's sequences are too many and too long", "export it with tensors in their place");
  return elements_.emplace(placeholder("sequence", uint8, {}), std::move(elements)).first->first;
}

const std::vector<Tensor>* Sequences::find(const Tensor& value) const {
  const auto found = value.defined() ? elements_.find(value) : elements_.end();
  return found == elements_.end() ? nullptr : &found->second;
}

NodeDefiner find_sequence_operator(std::string_view op_type) {
  static const std::map<std::string_view, NodeDefiner> table = {{"ConcatFromSequence", concatenate},
                                                                {"SequenceAt", element_at},
                                                                {"SequenceConstruct", construct},
                                                                {"SequenceEmpty", empty},
                                                                {"SequenceErase", erase},
                                                                {"SequenceInsert", insert},
                                                                {"SequenceLength", length},
                                                                {"SequenceMap", map},
                                                                {"SplitToSequence", split}};
  const auto found = table.find(op_type);
  return found == table.end() ? nullptr : found->second;
}

}  // namespace kiln
