// What made one kernel faster, as a guess for kernels like it.
#pragma once

#include <span>
#include <vector>

#include "autotune/log/record.h"
#include "autotune/search/task.h"

namespace kiln::autotune {

struct Improvement {
  Point start;    ///< The kernel's default.
  Choice change;  ///< Its fastest trial, with only the knobs that differ, since defaults suit their own kernel's shape.
};

/// One for each kernel whose fastest trial beat its default by more than noise.
std::vector<Improvement> improvements_in(std::span<const Record> records);

/// The changes that helped kernels with this default's implementation. Those whose loops were most like its come first.
std::vector<Choice> changes_for(const Point& start, std::span<const Improvement> improvements);

}  // namespace kiln::autotune
