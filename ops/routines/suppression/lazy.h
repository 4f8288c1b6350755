#pragma once

#include "ops/routines/suppression/classes.h"

namespace kiln {

/// A work-group for each class selects the best few candidates, goes through them, and comes back for more only if the
/// limit has not been reached. The limit must not be negative.
Kernel suppress_lazily(const Target& target, Suppression suppression, const ClassResults& results, Knobs& knobs);

}  // namespace kiln
