#pragma once

#include "ops/call.h"

namespace kiln {

/// ONNX's Pad. The amounts may be known only at run time.
Tensor pad(Call& call);

}  // namespace kiln
