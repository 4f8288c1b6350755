// Winograd's minimal filtering along one axis: m outputs of a filter of r taps from m + r - 1 products,
//
//   outputs = restore(spread_weights(weights) ⊙ spread_inputs(inputs))
//
// It is Toom-Cook multiplication, transposed. The points of evaluation are 0, infinity and pairs ±p, and each pair
// shares the sums over its even and its odd powers.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/expr.h"

namespace kiln {

class MinimalFilter {
 public:
  /// `points` is 4, 6 or 8, and more than `taps`. More save more products, and lose more precision.
  /// A filter of one tap has nothing to save, and takes one point.
  MinimalFilter(int64_t taps, int64_t points);

  [[nodiscard]] int64_t taps() const { return taps_; }
  [[nodiscard]] int64_t points() const { return points_; }
  [[nodiscard]] int64_t outputs() const { return points_ - taps_ + 1; }

  /// From `points()` inputs.
  [[nodiscard]] std::vector<Expr> spread_inputs(const std::vector<Expr>& inputs) const;
  /// What a tap's weight is multiplied by in the sum for a point.
  [[nodiscard]] double weight_factor(int64_t point, int64_t tap) const;
  /// From a product for each point.
  [[nodiscard]] std::vector<Expr> restore(const std::vector<Expr>& products) const;

 private:
  /// The finite points in order: 0, then each p followed by -p. Infinity comes last.
  [[nodiscard]] double position(int64_t point) const;

  int64_t taps_;
  int64_t points_;
  std::vector<double> magnitudes_;
};

}  // namespace kiln
