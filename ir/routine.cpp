#include "ir/routine.h"

namespace kiln {

KernelBuilder KernelBuilder::unique(
    std::function<std::vector<Kernel>(const Target&, const std::vector<Tensor>&, const Tensor&)> build) {
  return {std::make_shared<decltype(build)>(std::move(build)),
          [](const auto& own, const Target& target, const std::vector<Tensor>& operands, const Tensor& result) {
            return (*own)(target, operands, result);
          }};
}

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
