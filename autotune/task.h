// A kernel to tune, which the tuner sees as a function from choices to computations.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "autotune/features.h"
#include "autotune/space.h"
#include "ir/computation.h"

namespace kiln::autotune {

/// A feasible choice, with its `loops` filled in.
struct Point {
  Choice choice;
  Features features;
};

struct Task {
  std::string key;  ///< A digest of the kernel's structure.
  std::string description;
  Target target;
  Space space;
  /// The kernels that do the work, in order. Refuses what does not fit the registers or the local memory.
  std::function<OrRefusal<std::vector<Computation>>(const Choice&)> computations;
  int64_t flops = 0;  ///< By the kernel's definition.

  /// Builds the loops of a choice from the space, which takes far less than compiling them.
  [[nodiscard]] OrRefusal<Point> examine(const Choice& choice) const;
  /// The same for a choice from a log. It is refused as stale unless it still makes the loops that were timed.
  [[nodiscard]] OrRefusal<Point> examine_logged(const Choice& choice) const;
};

/// Sixteen hexadecimal digits.
std::string digest_of(std::string_view text);

}  // namespace kiln::autotune
