#pragma once

#include "ir/tensor.h"
#include "ops/routines/suppression/boxes.h"

namespace kiln {

struct Suppression {
  Tensor boxes;   ///< [batch, box, 4]
  Tensor scores;  ///< [batch, class, box]
  BoxEncoding encoding = BoxEncoding::corners;
  Expr limit;              ///< For each class. Any int64 will do.
  Expr overlap_threshold;  ///< A kept box suppresses those whose intersection over union with it is greater.
  Expr score_threshold;    ///< If defined, only greater scores count.
};

/// A row of batch, class and box for each box that is kept: class by class, and best first within each.
Tensor suppress_non_maxima(const Suppression& suppression);

}  // namespace kiln
