#pragma once

#include <vector>

#include "ops/routines/suppression/classes.h"

namespace kiln {

/// One work-group tests a slice's pairs, so short is cheap.
constexpr int64_t shortest_slice = 256;

/// For a few long classes on a GPU, which a work-group for each would leave idle. The scores are sorted, and then taken
/// in slices: one work-group goes through a slice, and the whole device strikes out what its boxes suppress in the
/// later ones. The limit must not be negative, and a class must have room for more than `shortest_slice` boxes.
std::vector<Kernel> suppress_in_rounds(const Target& target, const Suppression& suppression,
                                       const ClassResults& results, Knobs& knobs);

}  // namespace kiln
