#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runner/worker/experiment.h"
#include "runner/worker/watch.h"
#include "runner/worker/workbench.h"
#include "runtime/model.h"

namespace kiln::runner {

/// Carries out experiments, and keeps from each what makes the next one cheap.
class Laboratory {
 public:
  explicit Laboratory(Watch& watch) : watch_(watch) {}

  /// Throws `Casualty` for the first module that is wrong or that the device refuses, and `runtime::Error` for one that
  /// is meant for another kind of machine.
  std::vector<Measurement> measure(const Experiment& experiment, const std::string& device);

 private:
  std::vector<Measurement> hold_contest(const Experiment& experiment, const std::string& device);
  void consult_reference(const Experiment& experiment, const std::string& device);
  std::shared_ptr<const runtime::Model> load(const Image& image, const std::string& device);

  Watch& watch_;
  Workbench workbench_;
  Image
      reference_;  ///< Null unless the workbench is arranged for it with made-up inputs, and `expected_` is its answer.
  std::vector<Tensor> expected_;
  std::shared_ptr<const runtime::Model> latest_gpu_model_;  ///< It keeps the driver's context, which is slow to make.
};

}  // namespace kiln::runner
