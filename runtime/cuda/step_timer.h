#pragma once

#include <cstddef>
#include <vector>

#include "runtime/cuda/context.h"

namespace kiln::runtime::cuda {

/// Times steps on the device's clock, with an event on each side. The context must be current for all but `forget`.
class StepTimer {
 public:
  StepTimer(const Context& context, size_t steps);

  void start(size_t step, StreamHandle stream);
  void stop(size_t step, StreamHandle stream);

  /// Once the stream is idle, adds to `seconds[step]` for each step timed since the last call.
  void collect(double* seconds);
  void forget() noexcept;

 private:
  struct Interval {
    Event start;
    Event stop;
    bool is_pending = false;
  };

  std::vector<Interval> intervals_;  ///< For each step. Events are made on first use, since most sessions time nothing.
};

}  // namespace kiln::runtime::cuda
