// The operators that ONNX Runtime's quantiser writes beside QLinearConv. Each dequantises, applies a standard operator
// and quantises again.

#include "ops/operators/families.h"
#include "ops/operators/views.h"

namespace kiln {
namespace {

Tensor optional_input(Call& call, size_t position) {
  return call.has_input(position) ? call.input(position) : Tensor();
}

/// From a tensor, its scale and its zero point, which begin at `position`.
Tensor real_input(Call& call, size_t position, int64_t axis = 1) {
  return call.use(
      "DequantizeLinear",
      {call.input(position, Types::integers), call.input(position + 1, float32), optional_input(call, position + 2)},
      {{"axis", axis}});
}

/// By the scale and the zero point that begin at `position`, to the type of the input `example`.
Tensor result(Call& call, const Tensor& real, size_t position, size_t example = 0) {
  const Tensor zero = call.has_input(position + 1)
                          ? call.input(position + 1)
                          : compute({}, [&](const Index&) { return constant(call.input(example).type(), 0); });
  return call.use("QuantizeLinear", {real, call.input(position, float32), zero});
}

template <typename Value>
void pass_on(Call& call, std::initializer_list<const char*> names, Attributes& attributes) {
  for (const char* name : names) {
    if (const std::optional<Value> value = call.optional_attribute<Value>(name)) attributes.emplace(name, *value);
  }
}

Tensor unary(Call& call, std::string_view op_type, Attributes attributes = {}) {
  return result(call, call.use(op_type, {real_input(call, 0)}, std::move(attributes)), 3);
}

Tensor binary(Call& call, std::string_view op_type) {
  return result(call, call.use(op_type, {real_input(call, 0), real_input(call, 3)}), 6);
}

Tensor pool(Call& call, std::string_view op_type, Attributes attributes = {}) {
  if (call.flag("channels_last"))
    throw InputError("channels_last is not supported", "use the model as it was before ONNX Runtime optimised it");
  return unary(call, op_type, std::move(attributes));
}

Tensor average_pool(Call& call) {
  if (call.flag("ceil_mode") && call.flag("count_include_pad")) {
    throw InputError("with ceil_mode and count_include_pad, it divides otherwise than the AveragePool that it replaces",
                     "quantise the model to QDQ form");
  }
  Attributes attributes;
  pass_on<Integers>(call, {"kernel_shape", "pads", "strides"}, attributes);
  pass_on<int64_t>(call, {"ceil_mode", "count_include_pad"}, attributes);
  pass_on<std::string>(call, {"auto_pad"}, attributes);
  return pool(call, "AveragePool", std::move(attributes));
}

Tensor leaky_relu(Call& call) { return unary(call, "LeakyRelu", {{"alpha", call.attribute("alpha", 0.01f)}}); }

Tensor softmax(Call& call) {
  const int64_t axis = call.attribute("axis", -1);
  if (call.attribute<int64_t>("opset") >= 13) return unary(call, "Softmax", {{"axis", axis}});
  const Tensor x = real_input(call, 0);
  return result(call, reshaped(call.use("Softmax", {call.use("Flatten", {x}, {{"axis", axis}})}), x.shape()), 3);
}

Tensor concatenate(Call& call) {
  std::vector<Tensor> parts;
  for (size_t position = 2; call.has_input(position); position += 3) parts.push_back(real_input(call, position));
  return result(call, call.use("Concat", std::move(parts), {{"axis", call.attribute<int64_t>("axis")}}), 0, 2);
}

Tensor where(Call& call) {
  return result(call, call.use("Where", {call.input(0), real_input(call, 1), real_input(call, 4)}), 7, 1);
}

Tensor dequantize(Call& call) { return real_input(call, 0, call.attribute("axis", 1)); }

Tensor quantize(Call& call) {
  return call.use("QuantizeLinear", {call.input(0, float32), call.input(1, float32), optional_input(call, 2)},
                  {{"axis", call.attribute("axis", 1)}});
}

Tensor gemm(Call& call) {
  const float alpha = call.attribute("alpha", 1.0f);
  const int64_t transposes_right = call.flag("transB") ? 1 : 0;
  std::vector<Tensor> operands = {real_input(call, 0), real_input(call, 3, 1 - transposes_right)};
  if (call.has_input(6)) {
    // The bias counts in units of the integers' product.
    const Tensor bias = call.use("DequantizeLinear", {call.input(6, int32), call.input(1)});
    operands.push_back(call.use("Mul", {bias, call.input(4)}));
  }
  Attributes attributes = {{"alpha", alpha}, {"beta", alpha}, {"transB", transposes_right}};
  pass_on<int64_t>(call, {"transA"}, attributes);
  const Tensor product = call.use("Gemm", std::move(operands), std::move(attributes));
  return call.has_input(7) ? result(call, product, 7) : product;
}

}  // namespace

std::vector<Operator> onnxruntime_quantization_operators() {
  return {
      {"com.microsoft.DequantizeLinear", 1, dequantize},
      {"com.microsoft.QGemm", 1, gemm, "The sum is taken in float32."},
      {"com.microsoft.QLinearAdd", 1, +[](Call& call) { return binary(call, "Add"); }},
      {"com.microsoft.QLinearAveragePool", 1, average_pool, "Channels first."},
      {"com.microsoft.QLinearConcat", 1, concatenate},
      {"com.microsoft.QLinearGlobalAveragePool", 1, +[](Call& call) { return pool(call, "GlobalAveragePool"); },
       "Channels first."},
      {"com.microsoft.QLinearLeakyRelu", 1, leaky_relu},
      {"com.microsoft.QLinearMul", 1, +[](Call& call) { return binary(call, "Mul"); }},
      {"com.microsoft.QLinearSigmoid", 1, +[](Call& call) { return unary(call, "Sigmoid"); }},
      {"com.microsoft.QLinearSoftmax", 1, softmax},
      {"com.microsoft.QLinearWhere", 1, where},
      {"com.microsoft.QuantizeLinear", 1, quantize},
  };
}

}  // namespace kiln
