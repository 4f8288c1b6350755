// A whole model between the two halves of `make_program`.
#pragma once

#include <functional>
#include <vector>

#include "graph/fused_graph.h"

namespace kiln {

struct FusedModel {
  std::vector<FusedGraph> pieces;  ///< The runs of nodes between its control flow. There is at least one.
  std::function<Program(std::vector<Program>)> link;
};

FusedModel fuse_model(Graph graph, const Target& target, const GraphObserver& observer = nullptr,
                      const OperatorSet& cpu_ops = {});
/// In its place, for a CPU: a group for each stage, with no primitive and no layout. It is slow, and hard to get wrong.
FusedModel unfused_model(Graph graph);
Program finish_model(FusedModel model, const Target& target, const GraphObserver& observer = nullptr);

}  // namespace kiln
