#include "ops/blas/trsm.h"

#include "ops/operators/views.h"

namespace kiln::blas {
namespace {

/// Smaller blocks would make more kernels, and products too shallow for the microkernel.
constexpr int64_t block_order = 64;

/// Consecutive unknowns.
struct Run {
  int64_t start = 0;
  int64_t count = 0;
};

Tensor cut(const Tensor& matrix, size_t axis, const Run& run) {
  return compute(with(matrix.shape(), axis, run.count),
                 [&](const Index& i) { return matrix[with(i, axis, i[axis] + run.start)]; });
}

Tensor solve(Call& call, const TriangularSystem& system, const Tensor& a, const Tensor& b) {
  const int64_t order = a.capacity(0);
  if (order <= block_order) return solve_by_substitution(system, a, b);

  const size_t axis = system.axis_of_unknowns();
  const int64_t half = round_up(order / 2, block_order);
  Run first{0, half};
  Run second{half, order - half};
  if (!system.is_forward()) std::swap(first, second);
  const auto block = [&](const Run& equations, const Run& unknowns) {
    return cut(cut(a, axis, equations), 1 - axis, unknowns);
  };

  const Tensor known = solve(call, system, block(first, first), cut(b, axis, first));
  std::vector<Tensor> factors = {block(second, first), known};
  if (system.side == Side::right) std::swap(factors[0], factors[1]);
  const Tensor product = call.apply({MatrixProduct{}, factors});
  const Tensor rest = cut(b, axis, second);
  const Tensor remainder = compute(rest.shape(), [&](const Index& i) { return rest[i] - product[i]; });

  std::vector<Tensor> parts = {known, solve(call, system, block(second, second), remainder)};
  if (!system.is_forward()) std::swap(parts[0], parts[1]);
  return call.apply({Concatenation{axis}, parts});
}

}  // namespace

Tensor trsm(Call& call, const TriangularSystem& system, const Expr& alpha, const Tensor& a, const Tensor& b) {
  if (b.element_capacity() == 0) return b;
  const Tensor unscaled = solve(call, system, a, b);
  // X can replace b only once all of b has been read, so scaling goes with that last pass.
  return compute(b.shape(), [&](const Index& i) { return select(equal(alpha, 0), 0, alpha * unscaled[i]); });
}

}  // namespace kiln::blas
