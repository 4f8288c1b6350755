// What a tuner might decide, however foolish. Each function gives one of the fields of `Decisions`.
#pragma once

#include "graph/decisions.h"
#include "tests/support/random.h"

namespace kiln::test {

bool is_feasible(const Layer& layer, const Candidate& candidate, const Choice& choice);

/// A feasible schedule for most layers, with about half of its knobs at random.
Choices random_schedules(const std::vector<Layer>& layers, Random& random);

/// A placement for each block of a model for a GPU, and a grouping for each section.
Choices random_grouping(const GroupedModel& model, const Target& target, Random& random);

}  // namespace kiln::test
