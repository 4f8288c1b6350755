// The `run` command.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <ostream>
#include <vector>

#include "runner/tensor.h"
#include "runtime/model.h"

namespace kiln::runner {

struct RunOptions {
  std::filesystem::path output_directory = ".";
  uint64_t memory_limit = 0;  ///< In bytes. 0 means the default.
};

/// Runs the model once, on inputs from `match_inputs`. 0 means the default for both numbers.
std::vector<Tensor> evaluate(const std::shared_ptr<const runtime::Model>& model, const std::vector<Tensor>& inputs,
                             int threads, uint64_t memory_limit = 0);

/// Writes output_0.npy, output_1.npy, ... in the output directory, and a line about each to `out`.
void save_outputs(const std::vector<Tensor>& outputs, const runtime::Plan& plan, const RunOptions& options,
                  std::ostream& out);

}  // namespace kiln::runner
