#include "ops/operator_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/printer.h"
#include "ir/traversal.h"
#include "ops/operators/checks.h"
#include "ops/operators/families.h"

namespace kiln {
namespace {

/// Any stage may be folded as soon as it is defined, so a small file could otherwise exhaust the compiler's memory.
constexpr int64_t max_tensor_gibibytes = 4;

struct Family {
  std::string_view title;
  std::vector<Operator> operators;
};

const std::vector<Family>& families() {
  static const std::vector<Family> table = {
      {"Convolution and matrix products", linear_operators()},
      {"Pooling", pooling_operators()},
      {"Normalisation", normalization_operators()},
      {"Attention", attention_operators()},
      {"Recurrent layers", recurrent_operators()},
      {"Quantisation", quantization_operators()},
      {"From ONNX Runtime's quantiser", onnxruntime_quantization_operators()},
      {"From ONNX Runtime's optimiser", onnxruntime_fused_operators()},
      {"Losses", loss_operators()},
      {"Reductions", reduction_operators()},
      {"Ranking", ranking_operators()},
      {"Activations", activation_operators()},
      {"Arithmetic", arithmetic_operators()},
      {"Trigonometry", trigonometry_operators()},
      {"Comparisons, logic and casts", logic_operators()},
      {"Resizing", resize_operators()},
      {"Warping", warping_operators()},
      {"Regions of interest", region_operators()},
      {"Reshaping", reshape_operators()},
      {"Data movement", movement_operators()},
      {"Gathering", gather_operators()},
      {"Prefix sums and compaction", scanning_operators()},
      {"Scattering", scatter_operators()},
      {"Masks", mask_operators()},
      {"Constants and shapes", constant_operators()},
  };
  return table;
}

void check_size(const Tensor& tensor) {
  // A size that depends on data is limited by the session's memory instead.
  Integers least;
  for (const Expr& extent : tensor.shape()) least.push_back(extent.as_integer().value_or(0));
  check_shape(least);
  if (element_count(least) * tensor.type().bytes() > max_tensor_gibibytes << 30) {
    throw InputError(
        fmt::format("{} is beyond the limit of {} GiB for one tensor", describe(tensor), max_tensor_gibibytes),
        "use smaller inputs");
  }
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  for (const Family& family : families()) {
    const auto found = std::ranges::find(family.operators, name, &Operator::name);
    if (found != family.operators.end()) return &*found;
  }
  return nullptr;
}

Definition define(const Operator& op, Call call) {
  expect(call.opset() >= op.since, "this operator does not exist before opset {}", op.since);
  auto outputs = std::visit([&](auto function) { return std::vector<Tensor>{function(call)}; }, op.function);
  Definition definition = std::move(call).finish(std::move(outputs));
  std::ranges::for_each(network_of(definition.outputs), check_size);
  return definition;
}

std::string operator_reference() {
  std::string text;
  for (const Family& family : families()) {
    text += fmt::format("\n### {}\n\n| Operator | From opset | Notes |\n|---|---|---|\n", family.title);
    for (const Operator& op : family.operators) {
      text += fmt::format("| {} | {} | {} |\n", op.name, op.since, op.notes);
    }
  }
  return text;
}

}  // namespace kiln
