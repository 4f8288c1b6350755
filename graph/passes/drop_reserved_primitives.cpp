#include "graph/passes/drop_reserved_primitives.h"

namespace kiln {

void drop_reserved_primitives(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.primitive && uses_reserved(node)) node.primitive.reset();
  }
  remove_dead_nodes(graph);
}

}  // namespace kiln
