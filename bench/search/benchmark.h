// How good the cost model and the search are, judged on stored measurements so that noise and luck are shared.
#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

#include "graph/layer.h"

namespace kiln::bench {

constexpr size_t schedules_for_kernel = 1000;

/// Measures the default and random schedules of each layer that the log lacks, on this machine.
void collect(const std::vector<Layer>& layers, const std::filesystem::path& log);

/// Prints a table of rank correlations, and of the trials that searches take. Nothing is measured.
void replay(const std::vector<Layer>& layers, const std::filesystem::path& log);

}  // namespace kiln::bench
