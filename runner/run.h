// The `run` command.
#pragma once

#include <filesystem>
#include <memory>
#include <ostream>
#include <vector>

#include "runner/inputs.h"
#include "runner/tensor.h"
#include "runtime/model.h"

namespace kiln::runner {

struct RunOptions {
  std::filesystem::path output_directory = ".";
};

/// Runs the model once, on inputs from `match_inputs`. 0 threads means the default.
std::vector<Tensor> evaluate(const std::shared_ptr<const runtime::Model>& model, const std::vector<Tensor>& inputs,
                             int threads);

/// Writes output_0.npy, output_1.npy, ... in the output directory, and a line about each to `out`.
void save_outputs(const std::vector<Tensor>& outputs, const runtime::Plan& plan, const RunOptions& options,
                  std::ostream& out);

/// Evaluates, saves the outputs and returns them.
std::vector<Tensor> run(const std::shared_ptr<const runtime::Model>& model, std::vector<GivenTensor> given, int threads,
                        const RunOptions& options, std::ostream& out);

}  // namespace kiln::runner
