#pragma once

#include "graph/graph.h"

namespace kiln {

/// Undoes the transposes that converters from TensorFlow put around each convolution, by restating the nodes between
/// them with the channels first. Those can then fuse with the convolutions.
///
///   conv(to_first(relu(to_last(a) + bias[c])))    =>    conv(relu(a + bias[c]))
///
/// A connected region of such nodes changes as a whole, and only if fewer elements are transposed as a result.
void cancel_transposes(Graph& graph);

}  // namespace kiln
