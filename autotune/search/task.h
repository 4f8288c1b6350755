// A layer or a section to tune, which the tuner sees as a function from choices to computations.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "autotune/search/features.h"
#include "autotune/search/space.h"
#include "graph/layer.h"
#include "graph/sections.h"
#include "ir/computation.h"

namespace kiln::autotune {

/// A feasible choice.
struct Point {
  Choice choice;
  Features features;
  std::string loops;  ///< A digest of its loop nests, which tells the choices that make the same code.
};

struct Task {
  std::string key;
  std::string description;
  Target target;
  Space space;
  /// The kernels that do the work, in order. Refuses what does not fit the registers or the local memory.
  std::function<OrRefusal<std::vector<Computation>>(const Choice&)> computations;
  int64_t flops = 0;  ///< By the kernel's definition.

  /// Builds the loops of a choice from the space, which takes far less than compiling them.
  [[nodiscard]] OrRefusal<Point> examine(const Choice& choice) const;
  /// The same for a choice from a log. A knob that it lacks, being newer, takes its default.
  [[nodiscard]] OrRefusal<Point> examine_logged(const Choice& choice) const;
};

Task make_task(const Layer& layer);
/// Its kernels have their default schedules. `grouped` must outlive it.
Task make_task(const Section& section, const GroupedGraph& grouped, const Target& target);

}  // namespace kiln::autotune
