// Convolutions that mix channels, on the microkernel: pixels are its rows and filters its columns.
#pragma once

#include "ops/implementation.h"
#include "ops/implementations/microkernel.h"

namespace kiln {

/// For 1×1 windows with no stride or padding. The image is one line, so tiles run across the ends of its rows.
OrRefusal<Offer> offer_pointwise(const Problem& problem);

/// For any window and any number of groups. Padding is skipped, not multiplied.
OrRefusal<Offer> offer_direct(const Problem& problem);
ProductSize direct_product_size(const Problem& problem);

}  // namespace kiln
