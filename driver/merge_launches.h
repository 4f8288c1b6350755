#pragma once

#include "graph/program.h"

namespace kiln {

/// Replaces each wave of small GPU kernels by a few steps, whose `kernel` does the work of several.
void merge_launches(Program& program);

}  // namespace kiln
