// Convolution and matrix products: a primitive, with views before it and elementwise stages after it.

#include "ops/operators/linear.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ir/printer.h"
#include "ops/extents.h"
#include "ops/indexing.h"
#include "ops/operators/checks.h"
#include "ops/operators/einsum.h"
#include "ops/operators/elementwise.h"
#include "ops/operators/families.h"
#include "ops/operators/transposed_convolution.h"
#include "ops/operators/views.h"
#include "ops/operators/window.h"

namespace kiln {
namespace {

void check_kernel(Call& call, const Tensor& x, const Tensor& weights) {
  expect(x.rank() >= 3 && weights.rank() == x.rank(), "the weights are {}, but the input is {}", describe(weights),
         describe(x));
  const Integers kernel = fixed_extents(tail(weights.shape(), 2));
  expect(call.attribute("kernel_shape", kernel) == kernel, "kernel_shape differs from the weights, {}",
         describe(weights));
}

Tensor convolution(Call& call) {
  const Tensor x = image_input(call, Types::floats);
  const Tensor weights = call.input(1, x.type());
  return with_bias(call, call.apply(read_convolution(call, x, weights)), 2);
}

/// Undefined if there is none.
Tensor bias_of(Call& call, size_t position, Type type, int64_t channels) {
  if (!call.has_input(position)) return {};
  const Tensor bias = call.input(position, type);
  expect(fixed_extents(bias.shape()) == Integers{channels}, "the bias is {}, but there are {} output channels",
         describe(bias), channels);
  return bias;
}

Tensor convolution_transposed(Call& call) {
  const Tensor x = image_input(call, Types::floats);
  const Tensor weights = call.input(1, x.type());
  check_kernel(call, x, weights);
  const int64_t groups = call.attribute("group", 1);
  const int64_t channels = fixed_extent(x.extent(1));
  expect(groups >= 1 && groups <= std::max<int64_t>(channels, 1) && channels % groups == 0,
         "{} input channels cannot form {} groups", channels, groups);
  expect(fixed_extents(weights.shape())[0] == channels, "the weights are {}, but the input has {} channels",
         describe(weights), channels);
  return transposed_convolution(call, x, weights, bias_of(call, 2, x.type(), weights.capacity(1) * groups), groups);
}

/// Gives a matrix operand the product's rank, and each of its batch dimensions the product's extent or 1.
Tensor aligned(const Tensor& x, const Shape& batch) {
  Tensor padded = reshaped(x, join(Shape(batch.size() + 2 - x.rank(), 1), x.shape()));
  Shape shape = padded.shape();
  for (size_t d = 0; d < batch.size(); ++d) {
    if (!shape[d].is(1)) shape[d] = batch[d];
  }
  if (shape == padded.shape()) return padded;
  return compute(shape, [&](const Index& i) { return broadcast_element(padded, i, shape); });
}

/// NumPy's `matmul` for operands of rank 2 or more.
Tensor batched_product(Call& call, const Tensor& a, const Tensor& b) {
  const Expr& columns = a.shape().back();
  const Expr& rows = b.extent(b.rank() - 2);
  expect(call, equal(columns, rows), "{} cannot be multiplied by {}", describe(a), describe(b));
  const Expr depth = common_shape({columns}, {rows})[0];
  const auto batch_of = [](const Tensor& x) { return slice_of(x.shape(), 0, x.rank() - 2); };
  const Shape batch = broadcast_shape(call, batch_of(a), batch_of(b));
  return call.apply({MatrixProduct{},
                     {aligned(fitted(a, with(a.shape(), a.rank() - 1, depth)), batch),
                      aligned(fitted(b, with(b.shape(), b.rank() - 2, depth)), batch)}});
}

/// A vector is a row on the left and a column on the right, and that extra dimension is not in the result.
Tensor matrix_multiply(Call& call) {
  const Tensor a = call.input(0, Types::numbers);
  const Tensor b = call.input(1, a.type());
  expect(a.rank() > 0 && b.rank() > 0, "{} cannot be multiplied by {}", describe(a), describe(b));
  const Tensor product = batched_product(call, a.rank() == 1 ? reshaped(a, {1, a.extent(0)}) : a,
                                         b.rank() == 1 ? reshaped(b, {b.extent(0), 1}) : b);
  Shape shape = product.shape();
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return reshaped(product, shape);
}

Tensor scaled(const Tensor& x, float factor) {
  if (factor == 1) return x;
  if (!x.type().is_float() && (std::floor(factor) != factor || (factor < 0 && !x.type().is_signed()))) {
    throw InputError(fmt::format("{} cannot be scaled by {}", describe(x), factor), "cast the operands to floats");
  }
  return elementwise(x, [&](const Expr& element) { return element * factor; });
}

Tensor general_matrix_multiply(Call& call) {
  const Tensor a = call.input(0, Types::numbers);
  const Tensor b = call.input(1, a.type());
  expect(a.rank() == 2 && b.rank() == 2, "the operands are {} and {}, but must be matrices", describe(a), describe(b));
  const Tensor left = call.flag("transA") ? transposed(a, {1, 0}) : a;
  const Tensor right = call.flag("transB") ? transposed(b, {1, 0}) : b;
  Tensor product = scaled(batched_product(call, left, right), call.attribute("alpha", 1.0f));

  const float beta = call.attribute("beta", 1.0f);
  if (!call.has_input(2)) return product;
  const Tensor addend = call.input(2, a.type());
  check_broadcasts_to(call, addend, product.shape());
  if (beta == 0) return product;
  const Tensor term = scaled(addend, beta);
  return compute(product.shape(),
                 [&](const Index& i) { return product[i] + broadcast_element(term, i, product.shape()); });
}

}  // namespace

Primitive read_convolution(Call& call, const Tensor& x, const Tensor& weights) {
  check_kernel(call, x, weights);
  const int64_t groups = call.attribute("group", 1);
  const int64_t channels = fixed_extent(x.extent(1));
  const int64_t filters = fixed_extent(weights.extent(0));
  expect(groups >= 1 && groups <= std::max<int64_t>(channels, 1) && channels % groups == 0 && filters % groups == 0,
         "{} input channels and {} output channels cannot form {} groups", channels, filters, groups);
  expect(fixed_extent(weights.extent(1)) == channels / groups,
         "the weights are {}, but the input has {} channels in each group", describe(weights), channels / groups);
  const PaddedWindow window = read_window(call, x, fixed_extents(tail(weights.shape(), 2)), false);
  return {Convolution{window.axes, groups}, {window.shifted(x, 0), weights}};
}

Tensor with_bias(Call& call, const Tensor& sum, size_t position) {
  const Tensor bias = bias_of(call, position, sum.type(), sum.capacity(1));
  if (!bias.defined()) return sum;
  return compute(sum.shape(), [&](const Index& i) { return sum[i] + bias[{i[1]}]; });
}

std::vector<Operator> linear_operators() {
  return {
      {"Conv", 1, convolution},
      {"ConvTranspose", 1, convolution_transposed,
       "`SAME_UPPER` and `SAME_LOWER` give the input's size times the stride, even if the kernel is smaller than "
       "that."},
      {"Einsum", 12, einsum, "Operands are contracted from left to right."},
      {"Gemm", 1, general_matrix_multiply, "For integers, `alpha` and `beta` must be whole."},
      {"MatMul", 1, matrix_multiply},
  };
}

}  // namespace kiln
