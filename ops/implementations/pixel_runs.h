// The loops of a window that keeps channels apart. Each lane is a channel, and a run of pixels is unrolled, so that
// overlapping windows share their loads.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/implementation.h"

namespace kiln {

/// A longer row of taps stays a loop, to bound the code's size.
constexpr int64_t most_unrolled_window = 7;

std::vector<Knob> window_knobs(const Window& window, const Workload& workload);

/// With `channels_first`, a task takes one cache line of channels down a band of lines, which then stay in L1 while
/// windows overlap them. Otherwise it takes all channels of one run.
///
/// Returns the loop whose body is one run of pixels by one vector of channels.
Expr schedule_runs(Schedule& schedule, const Tensor& output, const Window& window, int64_t lanes, bool is_one_row,
                   const KnobValues& knobs);

}  // namespace kiln
