// Several layers in one kernel, depth first. For each line of the last one's output, each layer before it makes just
// the lines that are new, into a ring that stays in the cache:
//
//   for band of lines:                # a task
//     for line:
//       expand the next line into a ring of three
//       filter the ring into one line
//       project that line to the output
//
// Each layer keeps its own implementation, and its knobs have its number after their names.
#pragma once

#include "ops/implementation.h"

namespace kiln {

/// For a problem that has feeders.
OrRefusal<Offer> offer_line_by_line(const Problem& problem);

/// Whether one kernel for the problem and its feeders should beat one for each.
bool is_chain_worthwhile(const Problem& problem);

}  // namespace kiln
