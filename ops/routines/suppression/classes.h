// What the two ways to suppress have in common. A class of another batch counts as another class.
#pragma once

#include <functional>

#include "ir/knobs.h"
#include "ir/work_group.h"
#include "ops/routines/suppression/suppression.h"

namespace kiln {

inline Expr class_count(const Suppression& suppression) {
  return suppression.scores.extent(0) * suppression.scores.extent(1);
}

/// One class's scores and boxes.
class ClassView {
 public:
  ClassView(const Suppression& suppression, const Expr& batch_class)
      : all_(suppression), place_(unflatten(batch_class, {all_.scores.extent(0), all_.scores.extent(1)})) {}

  [[nodiscard]] Expr score(const Expr& box) const { return all_.scores[{place_[0], place_[1], box}]; }
  [[nodiscard]] Expr is_candidate(const Expr& box) const {
    return all_.score_threshold.defined() ? all_.score_threshold < score(box) : truth(true);
  }
  [[nodiscard]] Box box(const Expr& box) const {
    return Box::decode(all_.encoding, [&](int64_t i) { return all_.boxes[{place_[0], box, i}]; });
  }

 private:
  const Suppression& all_;
  Index place_;
};

/// Where each class's outcome goes.
struct ClassResults {
  std::function<void(WorkGroup&, const Expr& batch_class, const Expr& slot, const Expr& box)> record;
  std::function<void(WorkGroup&, const Expr& batch_class, const Expr& count)> record_count;
};

}  // namespace kiln
