#pragma once

#include "ops/call.h"

namespace kiln {

/// Einsum, as batched matrix products of views.
Tensor einsum(Call& call);

}  // namespace kiln
