// What `bench` measured, and how it is shown.
#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "runtime/gpu.h"
#include "runtime/plan.h"

namespace kiln::runner {

struct Profile {
  std::vector<double> step_ms;        ///< The median for each step of the plan, over all its trips.
  std::optional<double> peak_gflops;  ///< Nothing if the module has no probe.
};

struct BenchResult {
  int threads = 0;
  int64_t runs = 0;
  double median_ms = 0;
  double min_ms = 0;
  double p90_ms = 0;
  std::optional<runtime::GpuInfo> gpu;
  std::optional<Profile> profile;
};

/// These take the steps' nodes, implementations and work from the plan's report. They throw `Error` if a profile
/// needs it and it is unreadable.
void print_text(const BenchResult& result, const runtime::Plan& plan, std::ostream& out);
void print_json(const BenchResult& result, const runtime::Plan& plan, std::ostream& out);
/// The result must have a profile.
std::string to_html(const BenchResult& result, const runtime::Plan& plan, const std::string& model);

}  // namespace kiln::runner
