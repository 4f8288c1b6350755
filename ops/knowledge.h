#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/array.h"
#include "ir/tensor.h"

namespace kiln {

/// What a value is computed from. One that has several sources counts as the last of them in this list.
enum class Source : uint8_t {
  constants,
  given_settings,  ///< Small inputs of the model, whose values for the coming run are at hand.
  settings,        ///< Small inputs of the model.
  data,
};

/// What the compiler knows about the values that an operator reads.
class Knowledge {
 public:
  virtual ~Knowledge() = default;

  virtual Tensor add_constant(const Array& elements) = 0;
  /// Null unless `value` is known now.
  [[nodiscard]] virtual const Array* constant(const Tensor& value) const = 0;
  /// `value[index]` for a constant index, traced back as far as possible, at best to constants and run-time extents.
  [[nodiscard]] virtual Expr element(const Tensor& value, const Index& index) const = 0;
  /// An int64 that the integer `value[index]` never exceeds. It reads nothing but run-time extents.
  [[nodiscard]] virtual Expr ceiling(const Tensor& value, const Index& index) const = 0;
  /// Whether the integer `value` is certainly the same all along an axis, as after `Expand`.
  [[nodiscard]] virtual bool repeats_along(const Tensor& value, size_t axis) const = 0;
  [[nodiscard]] virtual Source source(const Tensor& value) const = 0;
};

}  // namespace kiln
