#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "ops/definition.h"

namespace kiln {

/// A loop inside one operator, such as an LSTM's over time. `ops` cannot see control flow, so the graph makes it.
struct Recurrence {
  Expr trips;
  Definition start;  ///< Its outputs are the state, and then whatever else a trip reads.
  size_t state_count = 0;
  /// Given values for those, defines the next state and then a row for each stacked result.
  std::function<Definition(const Expr& trip, const std::vector<Tensor>& values)> step;
};

/// Returns the last state, and then the stacked results.
using LoopMaker = std::function<std::vector<Tensor>(const Recurrence&)>;

}  // namespace kiln
