#pragma once

#include "ir/stmt.h"

namespace kiln {

/// Removes the tests that an enclosing guard has already passed. Each stage guards its own region, so one that is
/// attached repeats its consumer's, and a register tile behind a branch would not stay in registers.
///
///   if y < 7: { if y < 7: total = 0; output[y] = total }    =>    if y < 7: { total = 0; output[y] = total }
Stmt drop_repeated_guards(const Stmt& body);

}  // namespace kiln
