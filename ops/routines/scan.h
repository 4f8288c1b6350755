// The prefix sum.
#pragma once

#include <cstddef>
#include <vector>

#include "ir/knobs.h"
#include "ir/stmt.h"
#include "ir/target/target.h"

namespace kiln {

struct Scan {
  size_t axis = 0;
  bool is_exclusive = false;  ///< Each sum leaves out its own element.
  bool is_reverse = false;    ///< The sums run from the end of the axis.

  bool operator==(const Scan&) const = default;
};

/// The running sums of `x`. Floats are added in blocks, so they may round differently from a sequential sum. Nothing is
/// ever subtracted, so an infinity or a NaN reaches just the sums that include it.
///
///   [1, 2, 3]    =>    [1, 3, 6], or if exclusive [0, 1, 3], or in reverse [6, 5, 3]
Tensor prefix_sum(const Tensor& x, const Scan& scan);

/// The kernels that store those sums in `result`, for a routine that needs them on its way.
std::vector<Kernel> prefix_sum_kernels(const Target& target, const Tensor& x, const Tensor& result, const Scan& scan,
                                       Knobs& knobs);

}  // namespace kiln
