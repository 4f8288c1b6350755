#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "autotune/worker/experiment.h"
#include "autotune/worker/trial_buffers.h"
#include "autotune/worker/watchdog.h"
#include "runtime/session.h"
#include "support/samples.h"

namespace kiln::autotune {

/// One loaded candidate and its times. The watchdog blames it for whatever happens within its methods.
class LoadedCandidate {
 public:
  /// All that it is given must outlive it.
  LoadedCandidate(const Experiment& experiment, int32_t index, std::shared_ptr<const runtime::Model> model,
                  TrialBuffers& buffers, Watchdog& watchdog);

  /// The first run, which also takes the page faults. Throws `Failure` unless it writes what is expected.
  void check(const std::vector<HostTensor>& expected);

  /// Adds a time, unless the candidate has proved hopeless.
  void take_turn();

  [[nodiscard]] bool is_hopeless() const { return measurement_.outcome == Outcome::hopeless; }

  Measurement finish();

 private:
  double run();
  void settle();
  void time_steps();

  const Experiment& experiment_;
  int32_t index_;
  TrialBuffers& buffers_;
  Watchdog& watchdog_;
  runtime::Session session_;
  double first_ms_ = 0;
  double latest_run_seconds_ = 0;  ///< Of all steps, timed or not.
  std::vector<Samples> step_ms_;
  Measurement measurement_;
};

}  // namespace kiln::autotune
