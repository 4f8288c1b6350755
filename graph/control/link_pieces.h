#pragma once

#include <functional>

#include "graph/program.h"

namespace kiln {

/// Makes a program of each of the graph's pieces, and joins them with a step for each control. The pieces take turns
/// in the same memory, beside the values that outlive them. A graph with no controls is its own one piece.
Program link_pieces(Graph graph, const std::function<Program(Graph piece)>& make_piece);

}  // namespace kiln
