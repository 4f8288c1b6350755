#pragma once

#include "ir/stmt.h"

namespace kiln::codegen {

/// Spells out casts to and from float16 in integer arithmetic, so that a CPU needs no instructions or library for them.
/// What is left of float16 is loads, stores and selections of its bits.
Stmt expand_half(const Stmt& body);

}  // namespace kiln::codegen
