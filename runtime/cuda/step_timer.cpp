#include "runtime/cuda/step_timer.h"

#include <utility>

namespace kiln::runtime::cuda {

StepTimer::StepTimer(const Context& context, size_t steps) {
  intervals_.reserve(steps);
  while (intervals_.size() < steps) intervals_.push_back({Event(context), Event(context)});
}

void StepTimer::start(size_t step, StreamHandle stream) {
  Interval& interval = intervals_[step];
  for (Event* event : {&interval.start, &interval.stop}) {
    if (!*event) event->create(driver().create_event, 0U);
  }
  driver().record_event(interval.start.get(), stream);
}

void StepTimer::stop(size_t step, StreamHandle stream) {
  driver().record_event(intervals_[step].stop.get(), stream);
  intervals_[step].is_pending = true;
}

void StepTimer::collect(double* seconds) {
  for (size_t step = 0; step < intervals_.size(); ++step) {
    Interval& interval = intervals_[step];
    if (!std::exchange(interval.is_pending, false)) continue;
    float milliseconds = 0;
    driver().elapsed_time(&milliseconds, interval.start.get(), interval.stop.get());
    seconds[step] += milliseconds / 1e3;
  }
}

void StepTimer::forget() noexcept {
  for (Interval& interval : intervals_) interval.is_pending = false;
}

}  // namespace kiln::runtime::cuda
