#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ops/primitive.h"

namespace kiln {

/// A condition on data, which is an error that names the node where it is false.
struct Requirement {
  Expr holds;  ///< A scalar bool.
  std::string cause;
  std::string remedy;
};

/// What one use of an operator computes: stages over the placeholders that were its inputs.
struct Definition {
  std::vector<Tensor> outputs;                       ///< An output may also be one of the inputs.
  std::unordered_map<Tensor, Primitive> primitives;  ///< The stages that came from `define`.
  std::vector<Requirement> requirements;
  std::unordered_map<Tensor, Tensor> ceilings;  ///< For an output, a stage that no element of it exceeds.
  size_t half_outputs = 0;  ///< Of this many outputs, the model has those that are float32 as float16.
};

}  // namespace kiln
