// The operators that take parts of a tensor. Their positions may be known only at run time.
#pragma once

#include <vector>

#include "ops/call.h"

namespace kiln {

std::vector<Tensor> split(Call& call);
Tensor slice(Call& call);

}  // namespace kiln
