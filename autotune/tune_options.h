#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <vector>

#include "driver/run/match_inputs.h"

namespace kiln::autotune {

struct TuneOptions {
  /// One of `count` parts of the kernels. `index` counts from 0.
  struct Shard {
    size_t index = 0;
    size_t count = 1;
  };

  std::filesystem::path log;
  std::vector<std::filesystem::path> lessons;  ///< Other logs for the cost model to learn from.
  std::optional<Shard> shard;                  ///< A shard tunes only schedules, and gives no verdict.
  bool tunes_graph = true;                     ///< Its placement, sections and layouts.
  std::optional<double> timeout_seconds;
  std::vector<GivenTensor> inputs;  ///< For the whole model. Those that are missing are made up.
};

}  // namespace kiln::autotune
