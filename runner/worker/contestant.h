#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "runner/worker/experiment.h"
#include "runner/worker/watch.h"
#include "runner/worker/workbench.h"
#include "runtime/session.h"

namespace kiln::runner {

/// One loaded candidate and its times. The watch blames it for whatever happens within its methods.
class Contestant {
 public:
  /// All that it is given must outlive it.
  Contestant(const Experiment& experiment, int32_t index, std::shared_ptr<const runtime::Model> model,
             Workbench& workbench, Watch& watch);

  /// The first run, which also takes the page faults. Throws `Casualty` unless it writes what is expected.
  void check(const std::vector<Tensor>& expected);

  /// Adds a time, unless the candidate has proved hopeless.
  void take_turn();

  [[nodiscard]] bool is_hopeless() const { return measurement_.outcome == Outcome::hopeless; }

  /// Makes the profile, if the experiment wants one.
  Measurement finish();

 private:
  double run();
  void settle();
  void profile();

  const Experiment& experiment_;
  int32_t index_;
  Workbench& workbench_;
  Watch& watch_;
  runtime::Session session_;
  double first_ms_ = 0;
  double latest_run_seconds_ = 0;  ///< Of all steps, timed or not.
  Measurement measurement_;
};

}  // namespace kiln::runner
