#include "graph/layer_key.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <initializer_list>

#include "graph/plan/make_workload.h"

namespace kiln {
namespace {

std::string layout_key(const Tensor& value, int64_t block) {
  if (block <= 1 || value.rank() < 2) return "";
  return block >= value.capacity(1) ? " channels-last" : fmt::format(" in blocks of {}", block);
}

std::string tensor_key(const Tensor& value, int64_t block = 1) {
  const auto dimensions = transformed(value.shape(), [](const Expr& extent) {
    const auto [least, most] = extent.range();
    return least == most ? std::to_string(most) : fmt::format("{}..{}", least, most);
  });
  return fmt::format("{}[{}]{}", to_string(value.type()), fmt::join(dimensions, ","), layout_key(value, block));
}

std::string window_key(const Window& window) {
  const auto list = [&](int64_t WindowAxis::* field) {
    return fmt::to_string(fmt::join(transformed(window, field), "x"));
  };
  return fmt::format(
      "window={} stride={} dilation={} pad={} outputs={}", list(&WindowAxis::size), list(&WindowAxis::stride),
      list(&WindowAxis::dilation), list(&WindowAxis::pad),
      fmt::join(transformed(window, [](const WindowAxis& side) { return side.outputs.range().max; }), "x"));
}

std::string kind_key(const Convolution& convolution) {
  return fmt::format("convolution {} groups={}{}", window_key(convolution.window), convolution.groups,
                     convolution.is_exact ? " exact" : "");
}

std::string kind_key(const Pooling& pooling) {
  return fmt::format("{}-pooling {}", pooling.combiner == Combiner::max ? "max" : "sum", window_key(pooling.window));
}

std::string kind_key(const MatrixProduct& product) {
  if (!product.wanted) return "product";
  return product.wanted == Triangle::lower ? "product lower" : "product upper";
}

std::string kind_key(const Concatenation& concatenation) { return fmt::format("join axis={}", concatenation.axis); }
std::string kind_key(const Authored& /*authored*/) { return "authored"; }

std::string primitive_key(const Primitive& primitive, int64_t input_block) {
  auto operands = transformed(primitive.operands, [](const Tensor& operand) { return tensor_key(operand); });
  if (!operands.empty()) operands.front() = tensor_key(primitive.operands.front(), input_block);
  if (primitive.accumulator) operands.push_back("summed in " + to_string(*primitive.accumulator));
  return fmt::format("{} of {}", std::visit([](const auto& kind) { return kind_key(kind); }, primitive.kind),
                     fmt::join(operands, ", "));
}

/// The rest of what implementations choose by.
std::string memory_key(const Workload& workload) {
  std::string text;
  for (const auto& [holds, words] :
       std::initializer_list<std::pair<bool, const char*>>{{!workload.has_constant_weights, "run-time weights"},
                                                           {!workload.has_dense_rows[0], "left transposed"},
                                                           {!workload.has_dense_rows[1], "right transposed"},
                                                           {workload.input_is_aligned, "input aligned"},
                                                           {workload.output_is_aligned, "output aligned"},
                                                           {workload.input_storage == float16, "input in half"},
                                                           {workload.output_storage == float16, "output in half"},
                                                           {workload.allows_half, "arithmetic in half"},
                                                           {workload.has_half_weights, "weights in half"},
                                                           {workload.allows_bf16, "products in bf16"}}) {
    if (holds) text += fmt::format(", {}", words);
  }
  return workload.output_channel_block > 1
             ? fmt::format("{}, {} channels adjacent", text, workload.output_channel_block)
             : text;
}

}  // namespace

std::string layer_key(const GroupedGraph& layer, const Target& target) {
  const auto& [graph, storage, groups, unplaced, is_reference] = layer;
  const Group& group = groups.front();
  const Precision precision = storage.numerics.precision;
  std::vector<std::string> parts = {
      fmt::format("{} {}{}{}", target.name, target.gpu ? "gpu" : "cpu",
                  precision == Precision::fp32 ? "" : fmt::format(" {}", name_of(precision)),
                  // A search with Winograd has barely tried the other schedules, and one without may miss the best.
                  storage.numerics.allows_winograd ? "" : " no-winograd"),
      operators_of(origins_of(graph, group))};

  std::vector<Tensor> inputs = inputs_of(graph, group);
  std::erase_if(inputs, [&](const Tensor& input) { return layer.graph.constants.contains(input); });
  if (const std::optional<Workload> workload = make_workload(graph, storage, group, target)) {
    for (const Producer& producer : workload->producers)
      parts.push_back(producer.primitive ? primitive_key(*producer.primitive, producer.input_channel_block)
                                         : "elementwise");
    parts.push_back(primitive_key(workload->primitive, workload->input_channel_block) + memory_key(*workload));
    const auto first = std::ranges::find_if(graph.nodes, [](const Node& node) { return node.primitive.has_value(); });
    std::erase(inputs, first->primitive->operands[0]);
  }
  const auto stored_key = [&](const Tensor& value) {
    return tensor_key(value, layer.storage.layouts.of(layer.storage.places.of(value).owner).block);
  };
  for (const Tensor& input : inputs) parts.push_back("reads " + stored_key(input));
  parts.push_back("writes " + stored_key(graph.nodes[group.root()].value));
  return fmt::to_string(fmt::join(parts, " | "));
}

std::string operators_of(const std::vector<Origin>& origins) {
  std::vector<std::string> operators;
  for (const Origin& origin : origins) {
    if (std::ranges::count(operators, origin.op_type) == 0) operators.push_back(origin.op_type);
  }
  return operators.empty() ? "copy" : fmt::to_string(fmt::join(operators, "+"));
}

}  // namespace kiln
