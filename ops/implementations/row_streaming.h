// Several layers in one kernel, depth first. For each row of the last one's output, each layer before it makes just
// the rows that are new, into a ring buffer that stays in the cache:
//
//   for band of rows:                # a task
//     for row:
//       expand the next row into a ring of three
//       filter the ring into one row
//       project that row to the output
//
// Each layer keeps its own implementation, and its knobs have its number after their names.
#pragma once

#include "ops/implementation.h"

namespace kiln {

/// For a workload that has producers.
OrRefusal<Candidate> row_streaming_candidate(const Workload& workload);

/// Whether one kernel for the workload and its producers is worth a tuner's trial.
bool may_chain_pay(const Workload& workload);

/// Whether one kernel for the workload and its producers should beat one for each.
bool is_chain_worthwhile(const Workload& workload);

}  // namespace kiln
