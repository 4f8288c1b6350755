// BLAS routines as stages. Matrices are row-major, and a transposed operand is a view that the caller makes.
// Each function gives the new value of the operand that BLAS updates.
//
// As in BLAS, where beta is 0 that operand is not read, and where alpha is 0 nothing that it scales has any effect.
#pragma once

#include "ops/call.h"

namespace kiln::blas {

/// The factors in `alpha × product + beta × old`.
struct Factors {
  Expr alpha;
  Expr beta;
};

Tensor axpy(const Expr& alpha, const Tensor& x, const Tensor& y);
/// Unlike the others, it multiplies even by 0, so a NaN stays.
Tensor scal(const Expr& alpha, const Tensor& x);
Tensor dot(const Tensor& x, const Tensor& y);
/// No square that overflows or underflows reaches the result.
Tensor nrm2(const Tensor& x);

/// An empty `a` leaves `y` as it is, whatever beta may be.
Tensor gemv(Call& call, const Factors& factors, const Tensor& a, const Tensor& x, const Tensor& y);
Tensor ger(const Expr& alpha, const Tensor& x, const Tensor& y, const Tensor& a);

/// The operands may have batch dimensions.
Tensor gemm(Call& call, const Factors& factors, const Tensor& a, const Tensor& b, const Tensor& c);
/// The other triangle of `c` keeps its values.
Tensor syrk(Call& call, Triangle triangle, const Factors& factors, const Tensor& a, const Tensor& c);

}  // namespace kiln::blas
