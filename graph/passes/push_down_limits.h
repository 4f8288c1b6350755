#pragma once

#include "graph/graph.h"

namespace kiln {

/// Stops a routine at the last entry that the graph reads. Exporters give NMS no limit, and slice its result.
///
///   kept = nms(boxes, scores);  y = boxes[kept[:300]]    =>    kept = nms(boxes, scores, limit = 300);  ...
void push_down_limits(Graph& graph);

}  // namespace kiln
