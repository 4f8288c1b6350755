#pragma once

#include <vector>

#include "graph/graph.h"

namespace kiln {

/// A run of nodes with no control flow in it, as a graph that the passes can take. What it shares with the rest of the
/// model goes through its ports, so it is dense and on the CPU.
struct Piece {
  Graph graph;
  std::vector<Tensor> results;  ///< The value that each output stands for in later pieces. The last piece has none.
};

/// One piece before each control, and a last one with the model's outputs. A piece may have no nodes.
///
///   a = f(x);  branch(c);  b = g(a);  ...    =>    (x) { a = f(x) } -> a, c;    (a) { b = g(a) } -> ...
std::vector<Piece> split_at_controls(const Graph& graph);

}  // namespace kiln
