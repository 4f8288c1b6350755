#pragma once

#include "ops/call.h"

namespace kiln {

/// ConvTranspose without its bias, as ordinary convolutions whose results are interleaved.
Tensor transposed_convolution(Call& call, const Tensor& x, const Tensor& weights, int64_t groups);

}  // namespace kiln
