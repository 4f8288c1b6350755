// Non-maximum suppression within each class. A class of another batch counts as another class.
#pragma once

#include <functional>
#include <vector>

#include "ir/team.h"
#include "ops/routines/suppression.h"

namespace kiln {

/// Where each class's outcome goes.
struct ClassResults {
  std::function<void(Team&, const Expr& group, const Expr& slot, const Expr& box)> record;
  std::function<void(Team&, const Expr& group, const Expr& count)> record_count;
};

/// The limit must lie between 0 and the number of boxes.
std::vector<Kernel> class_kernels(const Target& target, const Suppression& suppression, const ClassResults& results);

}  // namespace kiln
