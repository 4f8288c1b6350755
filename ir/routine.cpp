#include "ir/routine.h"

namespace kiln {

Tensor make_routine(const Tensor& like, Routine routine) {
  for (Tensor& operand : routine.operands) {
    operand = compute(operand.shape(), [source = operand](const Index& i) { return source[i]; }, "operand");
  }
  return make_tensor({.name = like.name(),
                      .type = like.type(),
                      .shape = like.shape(),
                      .range = like.range(),
                      .routine = std::make_shared<const Routine>(std::move(routine))});
}

}  // namespace kiln
