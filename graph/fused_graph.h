// `make_program` in two halves. Between them, a tuner may change layouts and give groups their schedules.
#pragma once

#include <vector>

#include "graph/passes/pose_problem.h"
#include "graph/program.h"

namespace kiln {

struct FusedGraph {
  Graph graph;
  Layouts layouts;
  std::vector<Group> groups;
};

FusedGraph fuse_graph(Graph graph, const Target& target, const GraphObserver& observer = nullptr,
                      const OperatorSet& cpu_ops = {});
Program finish_program(FusedGraph fused, const Target& target, const GraphObserver& observer = nullptr);

/// What `finish_program` makes its steps from. Only the groups that do something are left.
struct StoredGraph : FusedGraph {
  Places places;
  HalfValues halves;

  [[nodiscard]] StoragePlan storage() const { return {layouts, places, halves}; }
};

StoredGraph store_graph(FusedGraph fused, const Target& target);

}  // namespace kiln
