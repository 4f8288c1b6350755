#pragma once

#include "ops/implementation.h"

namespace kiln {

/// Winograd's convolution as three kernels: spread the inputs, take the family's own matrix product at each point,
/// and restore. In the first and the last, a thread has one channel of one tile.
OrRefusal<Offer> offer_gpu_winograd(const Problem& problem);

}  // namespace kiln
