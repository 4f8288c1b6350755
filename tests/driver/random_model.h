#pragma once

#include <string>

#include "tests/support/random.h"
#include "tests/support/reference_run.h"

namespace kiln::test {

struct RandomModel {
  Snippet snippet;
  std::string outputs;  ///< Their names, separated by spaces.
};

/// A small graph of convolutions, pooling, products, reductions, arithmetic and every kind of data movement.
/// Values have several users, some weights are inputs, and an output may be an input or be used by other nodes.
RandomModel random_model(Random& random);

/// The same, with routines and with dimensions that the model's int64 inputs cut short at run time. It is valid while
/// those are large. For smaller values a check may fail.
RandomModel random_model_with_extents(Random& random);

}  // namespace kiln::test
