// A module where it is to run: in this process, or on a `--runner`.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "autotune/runner.h"
#include "runner/bench.h"
#include "runner/run.h"
#include "runner/tensor.h"
#include "runtime/mapping.h"
#include "runtime/plan.h"

namespace kiln::cli {

/// Inputs come from `runner::match_inputs`.
class Runnable {
 public:
  virtual ~Runnable() = default;

  [[nodiscard]] virtual const runtime::Plan& plan() const = 0;
  virtual std::vector<runner::Tensor> evaluate(std::vector<runner::Tensor> inputs,
                                               const runner::RunOptions& options) = 0;
  virtual runner::BenchResult time(std::vector<runner::Tensor> inputs, const runner::BenchOptions& options) = 0;
};

/// `image` comes from `runtime::read_image`. With a `remote`, none of its code is loaded here, so it may be for another
/// kind of machine. 0 threads means the default of the machine that runs it.
std::unique_ptr<Runnable> make_runnable(runtime::Mapping image, int threads, const std::string& device,
                                        std::unique_ptr<autotune::Runner> remote);

}  // namespace kiln::cli
