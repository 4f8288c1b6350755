#include "ops/implementations/matrix_product.h"

#include "ops/implementations/microkernel.h"
#include "ops/indexing.h"

namespace kiln {
namespace {

/// The first of the product's dimensions that count as rows. Matrices that share the right operand, as a layer's pixels
/// or a batch's tokens share its weights, make one tall matrix.
size_t first_row_dimension(const Tensor& right, const Shape& shape) {
  size_t first = shape.size() - 2;
  while (first > 0 && right.extent(first - 1).is(1) && shape[first].as_integer()) --first;
  return first;
}

Realisation realise(const Tensor& left, const Tensor& right, const Shape& shape, const ProductSize& size,
                    const Microkernel& kernel) {
  const auto row = static_cast<ptrdiff_t>(first_row_dimension(right, shape));
  const auto batch_of = [row](const Index& i) { return Index(i.begin(), i.begin() + row); };
  const auto rows_of = [row](const Index& i) { return Index(i.begin() + row, i.end() - 1); };
  const auto unfolded = [&](const Index& i) { return join(batch_of(i), unflatten(i[row], rows_of(shape))); };

  Product product{
      join(batch_of(shape), {volume(rows_of(shape))}), {}, Shape(right.shape().begin(), right.shape().end() - 2)};
  product.right_batch_of = [&](const Index& i) { return batch_index(right, unfolded(i)); };
  product.left = [&](const Index& i, const Index& /*tap*/, const Expr& depth) {
    const Index element = unfolded(i);
    return Term{left[join(batch_index(left, element), {element.back(), depth})]};
  };
  product.right = [&](const Index& matrix, const Expr& column, const Index& /*tap*/, const Expr& depth) {
    return right[join(matrix, {depth, column})];
  };
  const ProductStages stages = define_product(product, size, kernel);

  const auto element = [&](const Index& i) {
    return stages.total[join(batch_of(i), {flatten(rows_of(i), rows_of(shape)), i.back()})];
  };
  const auto schedule = [=](Schedule& all, const Tensor& output) {
    const Index& axes = output.stage().axes;
    const ProductLoops loops{
        batch_of(axes), {}, all[output].fuse(rows_of(axes)), axes.back(), batch_index(right, axes)};
    schedule_product(all, output, loops, stages, size, kernel);
  };
  return {compute(shape, element, "product"), {stages.panels}, schedule};
}

}  // namespace

OrRefusal<Offer> offer_packed_product(const Problem& problem) {
  const Tensor& left = problem.primitive.operands[0];
  const Tensor& right = problem.primitive.operands[1];
  if (!right.has_fixed_shape()) return Refusal{"the right operand's shape is not known until run time"};
  const Tensor product = define(problem.primitive);
  const size_t last = product.rank() - 1;
  ProductSize size{.type = left.type(), .columns = product.capacity(last), .depth = right.capacity(last - 1)};
  for (size_t d = 0; d < last; ++d)
    (d < first_row_dimension(right, product.shape()) ? size.batches : size.rows) *= product.capacity(d);
  if (size.columns == 1) return Refusal{"one column would use a single lane"};

  return Offer{
      "register tiles of rows by columns, with the right operand packed", microkernel_knobs(size, problem.target),
      [=, target = problem.target, shape = product.shape()](const KnobValues& knobs) -> OrRefusal<Realisation> {
        const OrRefusal<Microkernel> kernel = microkernel_from(knobs, size, target);
        if (const auto* refusal = std::get_if<Refusal>(&kernel)) return *refusal;
        return realise(left, right, shape, size, std::get<Microkernel>(kernel));
      }};
}

}  // namespace kiln
