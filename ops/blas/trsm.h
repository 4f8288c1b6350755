// The triangular solve.
#pragma once

#include "ops/call.h"
#include "ops/routines/substitution.h"

namespace kiln::blas {

/// The X for which `a × X`, or on the right side `X × a`, is `alpha × b`.
///
/// The triangle is halved until it is small. Each cut leaves a rectangle, which is a matrix product, so only the
/// blocks on the diagonal need substitution. No block is inverted, which would lose accuracy.
Tensor trsm(Call& call, const TriangularSystem& system, const Expr& alpha, const Tensor& a, const Tensor& b);

}  // namespace kiln::blas
