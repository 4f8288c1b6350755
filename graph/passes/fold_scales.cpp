#include "graph/passes/fold_scales.h"

#include <algorithm>
#include <cmath>

namespace kiln {
namespace {

/// scale × x + shift.
struct Scaling {
  Expr scale;
  Expr shift;
};

/// `expr` as a scaling of some earlier value, given that its part `x` is the scaling `inner` of that value.
std::optional<Scaling> as_scaling(const Expr& expr, const Expr& x, const Scaling& inner) {
  if (expr == x) return inner;
  if (expr.operands().size() != 2 || uses(expr.operand(0), x) == uses(expr.operand(1), x)) return std::nullopt;
  const bool is_first = uses(expr.operand(0), x);
  const auto scaling = as_scaling(expr.operand(is_first ? 0 : 1), x, inner);
  const Expr& other = expr.operand(is_first ? 1 : 0);
  if (!scaling) return std::nullopt;
  const auto& [scale, shift] = *scaling;
  if (expr.op() == Op::add) return Scaling{scale, shift + other};
  if (expr.op() == Op::multiply) return Scaling{scale * other, shift * other};
  if (expr.op() == Op::subtract) return is_first ? Scaling{scale, shift - other} : Scaling{-scale, other - shift};
  if (expr.op() == Op::divide && is_first) return Scaling{scale / other, shift / other};
  return std::nullopt;
}

/// The nodes after a convolution that only scale and shift its channels, and their combined effect.
struct Chain {
  std::vector<size_t> nodes;
  Expr channel;
  Scaling scaling;
};

Chain follow_chain(const Graph& graph, const Uses& uses, const Node& convolution) {
  constexpr size_t longest = 16;
  const Type type = convolution.value.type();
  Chain chain{{}, axis("channel", convolution.value.extent(1)), {constant(type, 1.0), constant(type, 0.0)}};
  for (Tensor value = convolution.value;
       uses.users(value).size() == 1 && !uses.escapes(value) && chain.nodes.size() < longest;) {
    const Node& user = graph.nodes[uses.users(value)[0]];
    if (user.primitive || !user.definition.is_map() || user.value.shape() != value.shape() ||
        is_copy(user.definition) || may_be_on_different_devices(convolution, user))
      break;
    Index index = user.definition.stage().axes;
    const Expr expr = substitute(user.definition.stage().value, {{index[1], chain.channel}});
    index[1] = chain.channel;
    const auto scaling = as_scaling(expr, value[index], chain.scaling);
    const auto is_per_channel = [&](const Expr& part) {
      return part.op() == Op::load ? graph.constants.contains(part.tensor())
                                   : part.op() != Op::variable || part == chain.channel;
    };
    if (!scaling || !std::ranges::all_of(parts({scaling->scale, scaling->shift}), is_per_channel)) break;
    chain.scaling = *scaling;
    chain.nodes.push_back(uses.users(value)[0]);
    value = user.value;
  }
  return chain;
}

void fold_chain(Graph& graph, Node& convolution, const Tensor& weights, const Chain& chain) {
  const auto per_channel = [&](const Expr& expr) {
    return make_tensor("channel", {weights.extent(0)}, {{chain.channel}, expr});
  };
  const Tensor scale = per_channel(chain.scaling.scale);
  // An infinite scale would turn a sum of both signs into NaN, where the model gives an infinity.
  if (!std::ranges::all_of(evaluate(scale, graph.constants).reals(),
                           [](double factor) { return std::isfinite(factor); }))
    return;

  const Tensor scaled =
      fold_to_constant(graph, compute(weights.shape(), [&](const Index& i) { return weights[i] * scale[{i[0]}]; }));
  const Tensor shift = fold_to_constant(graph, per_channel(chain.scaling.shift));
  replace_inputs(convolution, {{weights, scaled}});

  Node& last = graph.nodes[chain.nodes.back()];
  for (const size_t position : chain.nodes) add_origins(convolution.origins, graph.nodes[position].origins);
  last.definition =
      compute(last.value.shape(), [&](const Index& i) { return convolution.value[i] + shift[{i[1]}]; }, "biased");
}

}  // namespace

void fold_scales(Graph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    if (!node.primitive || !std::holds_alternative<Convolution>(node.primitive->kind)) continue;
    const Tensor weights = node.primitive->operands[1];
    if (!graph.constants.contains(weights) || !weights.type().is_float()) continue;
    const Chain chain = follow_chain(graph, uses, node);
    if (chain.scaling.scale != constant(weights.type(), 1.0)) fold_chain(graph, node, weights, chain);
  }
  remove_dead_nodes(graph);
}

}  // namespace kiln
