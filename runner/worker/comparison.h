#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "runner/tensor.h"

namespace kiln::runner {

/// Describes the first element of `actual` that is not as expected. Integers must be equal. A real may be off by
/// `tolerance` times the largest finite magnitude in `expected`; infinities must be equal, and NaN matches only NaN.
std::optional<std::string> find_difference(const Tensor& expected, std::span<const std::byte> actual, double tolerance);

}  // namespace kiln::runner
