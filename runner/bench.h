// The `bench` command.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <ostream>
#include <vector>

#include "runner/bench_result.h"
#include "runner/tensor.h"
#include "runtime/model.h"

namespace kiln::runner {

struct BenchOptions {
  double seconds = 2;
  bool profile = false;  ///< Also time each kernel, in runs of their own so that the clock disturbs no whole run.
  bool json = false;
  std::filesystem::path report;  ///< If not empty, where to write the profile as a page.
  uint64_t memory_limit = 0;     ///< In bytes. 0 means the default.

  [[nodiscard]] bool needs_profile() const { return profile || !report.empty(); }
};

/// Times whole runs after a warm-up, on inputs from `match_inputs`. 0 threads means the default.
BenchResult time_model(const std::shared_ptr<const runtime::Model>& model, const std::vector<Tensor>& inputs,
                       int threads, const BenchOptions& options);

/// Writes the result to `out`, and to the report if there is to be one. `model` is the file that was timed.
void present(const BenchResult& result, const runtime::Plan& plan, const std::filesystem::path& model,
             const BenchOptions& options, std::ostream& out);

}  // namespace kiln::runner
