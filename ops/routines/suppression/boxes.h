// Upright rectangles, and when one suppresses another. Every rounding is ONNX Runtime's.
#pragma once

#include <cstdint>
#include <functional>

#include "ir/expr.h"

namespace kiln {

enum class BoxEncoding : uint8_t { corners, center_and_size };

struct Box {
  static constexpr int64_t fields = 5;

  /// `coordinate` gives the four numbers of `encoding`. Corners may come in either order.
  static Box decode(BoxEncoding encoding, const std::function<Expr(int64_t)>& coordinate);
  /// A box from its fields, which are numbered in the order that they have here.
  static Box from_fields(const std::function<Expr(int64_t)>& field);
  [[nodiscard]] const Expr& field(int64_t number) const;

  Expr top;
  Expr left;
  Expr bottom;
  Expr right;
  Expr area;
};

Expr shared_area(const Box& a, const Box& b);

/// Whether intersection over union exceeds `threshold`, which is not negative. It never does for a box that has no
/// area, or a NaN among its coordinates.
Expr overlap_exceeds(const Box& a, const Box& b, const Expr& threshold);

}  // namespace kiln
