// The tuning pipeline: schedules, then layouts, then finalists, then the whole model.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

#include "autotune/progress.h"
#include "driver/compile.h"
#include "driver/tuning/tune_options.h"
#include "driver/tuning/whole_model.h"

namespace kiln::tuning {

struct TuneResult {
  autotune::TuningReport report;
  size_t trials = 0;
  std::optional<Verdict> verdict;
};

/// Appends to the log until the budget is spent, interrupted or of no more use.
TuneResult tune(const FusedModel& fused, const std::string& name, const Target& target, const TuneOptions& options,
                autotune::RunnerPool& pool, const autotune::Budget& budget, autotune::Progress& progress);

}  // namespace kiln::tuning
