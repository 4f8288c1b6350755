#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "autotune/worker/experiment.h"
#include "autotune/worker/trial_buffers.h"
#include "autotune/worker/watchdog.h"
#include "runtime/model.h"

namespace kiln::autotune {

/// Carries out experiments, and keeps from each what makes the next one cheap.
class Measurer {
 public:
  explicit Measurer(Watchdog& watchdog) : watchdog_(watchdog) {}

  /// Throws `Failure` for the first module that is wrong or that the device refuses, and `runtime::Error` for one that
  /// is meant for another kind of machine.
  std::vector<Measurement> measure(const Experiment& experiment, const std::string& device);

 private:
  std::vector<Measurement> measure_in_turns(const Experiment& experiment, const std::string& device);
  void consult_reference(const Experiment& experiment, const std::string& device);
  std::shared_ptr<const runtime::Model> load(const Image& image, const std::string& device);

  Watchdog& watchdog_;
  TrialBuffers buffers_;
  Image reference_;  ///< Null unless the buffers is arranged for it with made-up inputs, and `expected_` is its answer.
  std::vector<HostTensor> expected_;
  uint64_t reference_private_bytes_ = 0;
  std::map<Image, std::shared_ptr<const runtime::Model>> models_;  ///< Of the latest experiment.
  /// It keeps the driver's context, which is slow to make, and a program that the next module may share.
  std::shared_ptr<const runtime::Model> latest_gpu_model_;
};

}  // namespace kiln::autotune
