#pragma once

#include "graph/graph.h"

namespace kiln {

/// Moves a 1×1 convolution to the side of a resampling where there are fewer pixels.
///
///   conv(upsample(a), w)               =>    upsample(conv(a, w))
///   conv(concat(upsample(a), b), w)    =>    upsample(conv(a, w₁)) + conv(b, w₂)
///   sum_pool(conv(x, w))               =>    conv(sum_pool(x), w)
///
/// The upsampling, which must only repeat pixels, then fuses into an epilogue and is never stored.
void shrink_pointwise(Graph& graph);

}  // namespace kiln
