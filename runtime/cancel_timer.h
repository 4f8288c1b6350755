// Lets the Python package handle signals during a long run, without taking the GIL before each step.
//
// The library exports this for that package, which is always built with it. It is no part of the stable surface.
#pragma once

#include <cstdint>

namespace kiln::runtime {

/// python_stub/kiln/_c_api.py has the same layout.
struct CancelTimer {
  int (*should_cancel)(void* context);  ///< Called with null.
  int64_t interval_ns;
  int64_t due_ns;  ///< Set before each run: 0 starts an interval at the first step, and `INT64_MAX` never asks.
};

/// A `should_cancel` for a session whose `context` is a `CancelTimer`. It asks the timer's own once in each interval.
extern "C" __attribute__((visibility("default"))) int kiln_internal_ask_when_due(void* context);

}  // namespace kiln::runtime
