// What made one kernel faster, as a guess for kernels like it.
#pragma once

#include <span>
#include <vector>

#include "autotune/log/record.h"
#include "autotune/search/task.h"

namespace kiln::autotune {

struct Improvement {
  Point start;  ///< The kernel's default.
  Choice fastest;
};

/// One for each kernel whose fastest trial beat its default by more than noise.
std::vector<Improvement> improvements_in(std::span<const Record> records);

/// The choices that helped kernels with this default's implementation. Those whose loops were most like its come first.
/// Each comes whole, and then with only the knobs that it changed, since a default may suit its own kernel's shape.
std::vector<Choice> changes_for(const Point& start, std::span<const Improvement> improvements);

}  // namespace kiln::autotune
