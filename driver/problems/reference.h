// The right answer to a problem, by plain loops that share nothing with the compiler.
#pragma once

#include "driver/problems/statement.h"

namespace kiln::problems {

/// `inputs` has every input by name, constant or not. Floats are computed and returned in float64.
Array reference_answer(const Statement& statement, const std::map<std::string, Array>& inputs);

}  // namespace kiln::problems
