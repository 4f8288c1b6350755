// Which elements each output of a resized axis reads, and with what weights.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/expr.h"

namespace kiln {

/// Resize's attributes, with its names for the modes. The defaults are what Upsample does.
struct ResizeMethod {
  std::string_view mode = "nearest";
  std::string_view coordinates = "asymmetric";
  std::string_view rounding = "away_when_shrinking";  ///< Before opset 11: up when shrinking, and otherwise down.
  double cubic_coefficient = -0.75;
  bool excludes_outside = false;
  bool antialias = false;
};

/// Coordinates have the type of `length`. If all this is constant, that is float64, and they fold to constants too.
struct ResizedAxis {
  Expr inputs;
  Expr outputs;
  Expr length;            ///< The inputs times the scale: `outputs` before it was rounded.
  Expr scale;             ///< A float32, if the model gives it.
  double crop_start = 0;  ///< As fractions of the input.
  double crop_end = 1;

  [[nodiscard]] bool is_fixed() const { return length.op() == Op::constant && inputs.as_integer(); }
  [[nodiscard]] Expr real(const Expr& value) const { return cast(length.type(), value); }
  [[nodiscard]] bool is_unchanged() const {
    return outputs == inputs && length == real(inputs) && crop_start == 0 && crop_end == 1;
  }
};

/// Where in the input an output lies.
Expr source_coordinate(const ResizeMethod& method, const ResizedAxis& axis, const Expr& output);

/// The input that an output copies.
Expr nearest_source(const ResizeMethod& method, const ResizedAxis& axis, const Expr& output);

/// An output is the sum over t of weights[t] times input first + t, clamped to the axis.
struct Taps {
  Expr first;
  std::vector<Expr> weights;
};

/// With `antialias`, the axis must be fixed.
Taps interpolation_taps(const ResizeMethod& method, const ResizedAxis& axis, const Expr& output);

}  // namespace kiln
