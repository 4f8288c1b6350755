#pragma once

#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace kiln {

/// Turns expressions over run-time extents into extents of their own, one for each distinct expression.
class ExtentNames {
 public:
  /// Notes a node, so that if it is an extent its name is used again.
  void note(const Node& node);
  /// A constant, or a load of one extent. If that is new, its node is appended to `nodes`.
  Expr name(const Expr& value, int64_t capacity, const std::vector<Origin>& origins, std::vector<Node>& nodes);

 private:
  std::unordered_map<Expr, Expr> names_;
};

/// Makes each run-time dimension of an output a single extent, so that the runtime need only read it.
///
///   y[4 * n]    =>    m = 4 * n;  y[m]
void name_output_extents(Graph& graph);

}  // namespace kiln
