#include "runtime/cancel_timer.h"

#include <chrono>

namespace kiln::runtime {

int kiln_internal_ask_when_due(void* context) {
  CancelTimer& timer = *static_cast<CancelTimer*>(context);
  const int64_t now = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  if (now < timer.due_ns) return 0;
  const bool is_first_step = timer.due_ns == 0;
  timer.due_ns = now + timer.interval_ns;
  return is_first_step ? 0 : timer.should_cancel(nullptr);
}

}  // namespace kiln::runtime
