// An activation such as SiLU is a chain of a dozen or more instructions, each waiting for the last. A core looks too
// few instructions ahead to overlap many such chains, so those of neighbouring stores are emitted in step.
#pragma once

#include <span>
#include <vector>

#include "ir/stmt.h"
#include "ir/target/target.h"

namespace kiln::codegen {

struct Interleaving {
  size_t stores = 0;        ///< How many statements it covers. All their values may be computed before any is stored.
  std::vector<Expr> order;  ///< Parts of those values, operands first.
};

/// Covers no statement unless the first few are independent stores, of long chains, of look-ups or of short rows in
/// place.
Interleaving interleave_first(std::span<const Stmt> statements, const Target& target);

}  // namespace kiln::codegen
