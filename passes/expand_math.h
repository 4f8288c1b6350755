#pragma once

#include "ir/stmt.h"

namespace kiln {

/// What a kernel lets its functions give up for speed.
struct MathLeeway {
  /// Then exp is shorter, and reaches zero at 1.42 times the least normal number, and a sigmoid's division is rough.
  /// SiLU is then good to a millionth, and far below zero to as much as rounding its argument moves it.
  bool may_flush_denormals = false;
  /// Then float32's exp never raises an overflow: from 0.71 times the largest float on, it multiplies by infinity.
  bool narrows_to_half = false;
  bool has_half_result = false;  ///< Then the four digits that float16 keeps are enough.
};

/// Replaces exp, log, tanh and erf by arithmetic without branches, so that they vectorise and need no library.
///
///   y[i] = exp(x[i])    =>    n = round(x[i] / ln 2);  y[i] = polynomial(x[i] - n × ln 2) × 2ⁿ
///
/// Results are within a few units in the last place. Float16 is computed in float32.
Stmt expand_math(const Stmt& body, const MathLeeway& leeway = {});

}  // namespace kiln
