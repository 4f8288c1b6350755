#include "graph/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "ir/byte_operations.h"
#include "ir/printer.h"
#include "ops/extents.h"

namespace kiln {
namespace {

Tensor renamed(const Tensor& tensor, std::string name) {
  TensorNode node = *tensor.node();
  node.name = std::move(name);
  return make_tensor(std::move(node));
}

}  // namespace

std::string describe(Fallback fallback) {
  switch (fallback) {
    case Fallback::named_by_user: return "named in --cpu-ops";
    case Fallback::unbounded: return "its size has no useful bound";
    case Fallback::too_many_operands: return "has more operands than a GPU's kernel takes";
    case Fallback::float16_tensor: return "converts or moves a float16 tensor";
    case Fallback::float64_arithmetic: return "needs float64, which the target's GPUs may lack";
    case Fallback::light_block: return "too little work between branches or loops";
    case Fallback::costly_copies: return "too little work to repay the copies";
    case Fallback::faster_on_cpu: return "tuning found that faster";
    case Fallback::none: break;
  }
  return "";
}

std::string describe(const Origin& origin) { return fmt::format("node '{}' ({})", origin.name, origin.op_type); }

std::vector<Tensor> inputs_of(const Node& node) {
  std::vector<Tensor> inputs = inputs_of(node.definition);
  if (!node.primitive) return inputs;
  const auto add = [&](const Tensor& input) {
    if (std::ranges::find(inputs, input) == inputs.end()) inputs.push_back(input);
  };
  // A definition may not mention an operand that is empty or that no window reaches.
  std::ranges::for_each(node.primitive->operands, add);
  for (const Expr& extent : loads_in(node.starts)) add(extent.tensor());
  return inputs;
}

void replace_inputs(Node& node, const TensorMap& replacements) {
  node.definition = replace_inputs(node.definition, replacements);
  if (!node.primitive) return;
  for (Tensor& operand : node.primitive->operands) {
    if (const auto found = replacements.find(operand); found != replacements.end()) operand = found->second;
  }
  const auto replace_in_window = [&](auto& kind) {
    if constexpr (requires { kind.window; }) {
      for (size_t d = 0; d < kind.window.size(); ++d) kind.window[d].outputs = node.definition.extent(d + 2);
    }
  };
  std::visit(replace_in_window, node.primitive->kind);
}

void add_origins(std::vector<Origin>& origins, const std::vector<Origin>& more) {
  for (const Origin& origin : more) {
    if (std::ranges::find(origins, origin) == origins.end()) origins.push_back(origin);
  }
}

Fallback fallback_of(const std::vector<Origin>& origins) {
  const auto found = std::ranges::find_if(origins, [](const Origin& each) { return each.fallback != Fallback::none; });
  return found == origins.end() ? Fallback::none : found->fallback;
}

bool may_be_on_different_devices(const Node& producer, const Node& user) {
  // A node with no origin is a copy, which can go anywhere.
  if (producer.origins.empty() || user.origins.empty()) return false;
  return (fallback_of(producer.origins) == Fallback::none) != (fallback_of(user.origins) == Fallback::none);
}

Node make_node(const Tensor& definition, std::vector<Origin> origins) {
  return {placeholder_for(definition), definition, std::nullopt, std::move(origins)};
}

Node copy_node(const Tensor& source, std::vector<Origin> origins) {
  return make_node(compute(source.shape(), [&](const Index& i) { return source[i]; }, "copy"), std::move(origins));
}

bool is_copy(const Tensor& definition) {
  if (!definition.is_map()) return false;
  const Expr& value = definition.stage().value;
  if (value.op() != Op::load) return false;
  return value.tensor().shape() == definition.shape() && value == value.tensor()[definition.stage().axes];
}

bool is_view(const Node& node) {
  if (node.primitive || !node.definition.is_map()) return false;
  const Expr& value = node.definition.stage().value;
  return value.op() == Op::load && predicate_of(value).is(1) && std::ranges::none_of(index_of(value), reads_data);
}

bool is_join(const Node& node) { return node.primitive && std::holds_alternative<Concatenation>(node.primitive->kind); }

bool is_reserved(const Tensor& value) {
  // A dimension this long is a fraction of one with no bound. Shorter ones count boxes, whose layers need a plan.
  constexpr int64_t loose_dimension = unbounded_capacity / 256;
  if (value.has_fixed_shape() || is_fixed_or_open(value.shape())) return false;
  const bool is_loose = std::ranges::any_of(
      value.shape(), [](const Expr& extent) { return !extent.as_integer() && extent.range().max >= loose_dimension; });
  return value.element_capacity() * value.type().bytes() >= int64_t{is_loose ? 256 : 2048} << 20;
}

bool uses_reserved(const Node& node) {
  return is_reserved(node.value) || std::ranges::any_of(inputs_of(node), is_reserved);
}

int64_t count_flops(const Tensor& definition) {
  if (definition.is_routine()) return 0;
  const Expr& value = definition.stage().value;
  int64_t operations = std::ranges::count_if(
      parts({value}), [](const Expr& part) { return part.type().is_float() && part.op() >= Op::add; });
  if (definition.is_reduction() && value.type() == int32 && value.op() == Op::multiply) operations = 1;
  if (is_dot(value.op())) operations = 2 * products_in(value.op()) * (is_dot(value.operand(2).op()) ? 2 : 1) - 1;
  const Range per_element = definition.is_reduction()
                                ? volume(definition.reduction().extents).range() * Range{0, operations + 1}
                                : Range{0, operations};
  return (per_element * Range{0, definition.element_capacity()}).max;
}

Tensor fold_to_constant(Graph& graph, const Tensor& definition) {
  Tensor value = placeholder("constant", definition.type(), definition.shape());
  graph.constants.emplace(value, evaluate(definition, graph.constants));
  return value;
}

std::unordered_set<Tensor> pinned_values(const Graph& graph) {
  std::unordered_set<Tensor> pinned;
  for (const Port& output : graph.outputs) pinned.insert(output.value);
  for (const Check& check : graph.checks) pinned.insert(check.holds);
  for (const Node& node : graph.nodes) {
    if (node.value.is_extent()) pinned.insert(node.value);
    if (node.primitive && is_join(node))
      pinned.insert(node.primitive->operands.begin(), node.primitive->operands.end());
  }
  if (std::ranges::all_of(graph.nodes, [](const Node& node) { return fallback_of(node.origins) == Fallback::none; }))
    return pinned;
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    for (const size_t user : uses.users(node.value)) {
      if (may_be_on_different_devices(node, graph.nodes[user])) pinned.insert(node.value);
    }
  }
  return pinned;
}

void remove_dead_nodes(Graph& graph) {
  std::unordered_set<Tensor> needed;
  for (const Port& output : graph.outputs) needed.insert(output.value);
  for (const Check& check : graph.checks) needed.insert(check.holds);
  for (const Node& node : graph.nodes | std::views::reverse) {
    if (!needed.contains(node.value)) continue;
    for (const Tensor& input : inputs_of(node)) needed.insert(input);
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return !needed.contains(node.value); });
  std::erase_if(graph.dequantized, [&](const auto& entry) { return !needed.contains(entry.first); });
  for (const auto& [weights, stage] : graph.dequantized) {
    for (const Tensor& input : inputs_of(stage)) needed.insert(input);
  }
  std::erase_if(graph.constants, [&](const auto& constant) { return !needed.contains(constant.first); });
}

Uses::Uses(const Graph& graph) {
  for (size_t position = 0; position < graph.nodes.size(); ++position) {
    entries_[graph.nodes[position].value].producer = position;
    for (const Tensor& input : inputs_of(graph.nodes[position])) entries_[input].users.push_back(position);
  }
  for (const Port& output : graph.outputs) entries_[output.value].escapes = true;
  for (const Check& check : graph.checks) entries_[check.holds].escapes = true;
}

std::optional<size_t> Uses::producer(const Tensor& value) const { return entry(value).producer; }
const std::vector<size_t>& Uses::users(const Tensor& value) const { return entry(value).users; }
bool Uses::escapes(const Tensor& value) const { return entry(value).escapes; }

const Uses::Entry& Uses::entry(const Tensor& value) const {
  static const Entry unused;
  const auto found = entries_.find(value);
  return found == entries_.end() ? unused : found->second;
}

std::string to_string(const Graph& graph) {
  // Values are renamed by number, because the printer makes names unique only within one call.
  TensorMap numbered;
  const auto number = [&](const Tensor& value, std::string_view prefix) {
    if (!numbered.contains(value))
      numbered.emplace(value, renamed(value, fmt::format("{}{}", prefix, numbered.size())));
    return numbered.at(value).name();
  };
  std::string text;
  for (const Port& input : graph.inputs) {
    text += fmt::format("input {:?} = {}: {}\n", input.name, number(input.value, "v"), describe(input.value));
  }
  for (const Node& node : graph.nodes) {
    for (const Origin& origin : node.origins) text += fmt::format("# {} '{}'\n", origin.op_type, origin.name);
    for (const Tensor& input : inputs_of(node)) number(input, "constant");
    const Tensor definition = replace_inputs(node.definition, numbered);
    text += print_stages(renamed(definition, number(node.value, "v")));
  }
  for (const Check& check : graph.checks) text += fmt::format("check {}\n", number(check.holds, "v"));
  for (const Port& output : graph.outputs)
    text += fmt::format("output {:?} = {}\n", output.name, number(output.value, "v"));
  return text;
}

}  // namespace kiln
