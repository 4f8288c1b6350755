// The tuning pipeline: placement, sections and the other layers in the whole model; then schedules, layouts and
// finalists in trials of their own; then the verdict.
#pragma once

#include <optional>

#include "autotune/judge.h"
#include "autotune/progress.h"
#include "autotune/tune_options.h"

namespace kiln::autotune {

struct TuneResult {
  TuningReport report;
  std::optional<Verdict> verdict;
  SearchEnd end = SearchEnd::deadline;
};

/// Appends to the log until the budget is spent, interrupted or of no more use.
TuneResult tune(const GroupedModel& grouped, const std::string& name, const Target& target, const TuneOptions& options,
                RunnerPool& pool, const Budget& budget, Progress& progress);

}  // namespace kiln::autotune
