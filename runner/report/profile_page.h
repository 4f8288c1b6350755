// The page that `bench --report` writes.
#pragma once

#include <string>
#include <vector>

#include "runner/bench_result.h"
#include "runner/report/kernels.h"

namespace kiln::runner {

/// The result must have a profile, of which these are the kernels.
std::string profile_page(const std::string& model, const BenchResult& result, const std::vector<TimedKernel>& kernels);

}  // namespace kiln::runner
