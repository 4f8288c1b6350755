#pragma once

#include "driver/camera/camera_options.h"
#include "graph/graph.h"

namespace kiln {

/// Replaces a detector's outputs by its boxes. `picture` is the size of its input, in which the source lies at
/// `placement`. `labels` is as for `add_camera`.
void add_detection(Graph& graph, const Sides& picture, const Placement& placement, const DetectOptions& options,
                   int64_t labels);

}  // namespace kiln
