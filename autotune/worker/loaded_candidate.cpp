#include "autotune/worker/loaded_candidate.h"

#include <thread>

#include "runtime/stopwatch.h"
#include "runtime/thread_pool.h"

namespace kiln::autotune {

LoadedCandidate::LoadedCandidate(const Experiment& experiment, int32_t index,
                                 std::shared_ptr<const runtime::Model> model, TrialBuffers& buffers, Watchdog& watchdog)
    : experiment_(experiment),
      index_(index),
      buffers_(buffers),
      watchdog_(watchdog),
      session_(std::move(model), experiment.threads) {}

void LoadedCandidate::check(const std::vector<HostTensor>& expected) {
  buffers_.poison_outputs();
  first_ms_ = run();
  if (const auto fault = buffers_.find_fault(session_, expected, experiment_.tolerance)) {
    throw Failure{index_, Outcome::wrong, *fault};
  }
  // A GPU's driver may compile during a first run, so that says nothing.
  if (session_.model().gpu() == nullptr && experiment_.hopeless_ms > 0 && first_ms_ > 2 * experiment_.hopeless_ms) {
    measurement_ = {.outcome = Outcome::hopeless, .round_ms = {first_ms_}};
  }
}

void LoadedCandidate::take_turn() {
  if (is_hopeless()) return;
  if (experiment_.candidates.size() > 1) settle();
  const double ms = run();
  measurement_.round_ms.push_back(ms);
  if (experiment_.profile) time_steps();
  if (measurement_.round_ms.size() == 1 && experiment_.hopeless_ms > 0 &&
      std::min(first_ms_, ms) > experiment_.hopeless_ms) {
    measurement_.outcome = Outcome::hopeless;
  }
}

Measurement LoadedCandidate::finish() {
  Samples ms;
  for (const double round : measurement_.round_ms) ms.add(round);
  measurement_.median_ms = ms.quantile(0.5);
  for (const Samples& samples : step_ms_) measurement_.step_ms.push_back(samples.quantile(0.5));
  return measurement_;
}

/// Returns the milliseconds that count.
double LoadedCandidate::run() {
  const std::vector<size_t>& timed_steps = experiment_.candidates[index_].timed_steps;
  watchdog_.blame(index_, experiment_.timeout_seconds);
  const runtime::Stopwatch stopwatch;
  std::vector<double> step_seconds;
  if (timed_steps.empty()) {
    session_.run(buffers_.buffers_for(session_));
  } else {
    step_seconds = session_.run_timed(buffers_.buffers_for(session_));
  }
  latest_run_seconds_ = stopwatch.seconds();
  double seconds = timed_steps.empty() ? latest_run_seconds_ : 0;
  for (const size_t step : timed_steps) seconds += step_seconds.at(step);
  return seconds * 1e3;
}

/// After a rival's turn, its threads are still spinning, these are asleep, and the caches hold its data.
void LoadedCandidate::settle() {
  constexpr double long_run_seconds = 0.02;
  constexpr double warm_up_seconds = 0.001;
  // A worker that wakes while every core is busy may be queued behind its caller, and miss the whole turn.
  if (session_.threads() > 1) std::this_thread::sleep_for(runtime::spin_time * 3 / 2);
  if (latest_run_seconds_ > long_run_seconds) return;
  const runtime::Stopwatch stopwatch;
  do {
    run();
  } while (stopwatch.seconds() < warm_up_seconds);
}

void LoadedCandidate::time_steps() {
  watchdog_.blame(index_, experiment_.timeout_seconds);
  const std::vector<double> seconds = session_.run_timed(buffers_.buffers_for(session_));
  step_ms_.resize(seconds.size());
  for (size_t step = 0; step < seconds.size(); ++step) step_ms_[step].add(seconds[step] * 1e3);
}

}  // namespace kiln::autotune
