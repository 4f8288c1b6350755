#pragma once

#include <functional>
#include <vector>

#include "graph/program.h"

namespace kiln {

struct SplitGraph {
  std::vector<Graph> pieces;  ///< Those that do something. A graph with no controls is its own one piece.

  /// Takes a program for each piece, and joins them with a step for each control. The pieces take turns in the same
  /// memory, beside the values that outlive them.
  std::function<Program(std::vector<Program>)> link;
};

SplitGraph split_for_linking(Graph graph);

}  // namespace kiln
