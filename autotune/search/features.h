#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/stmt.h"
#include "ir/target/target.h"

namespace kiln::autotune {

using Features = std::vector<float>;

/// Describes the loop nests of one candidate to the cost model. No feature is a knob, and amounts are for a unit of
/// useful work or relative to the target's resources, so what is learnt on one kernel holds for others.
/// `flops` is the kernel's work by its definition, which some candidates do with fewer.
Features features_of(std::span<const Stmt> nests, const Target& target, int64_t flops,
                     std::optional<int64_t> most_tasks = std::nullopt);

/// Whether features from a log mean what today's do.
bool is_current(const Features& features);

}  // namespace kiln::autotune
