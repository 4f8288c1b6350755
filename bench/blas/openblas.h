// A BLAS problem as a call of OpenBLAS, for the benchmark and the tests.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "driver/problems/problem_string.h"

namespace kiln::openblas {

/// By the names of the problem's inputs, and "result" for a routine that updates none.
using Operands = std::map<std::string, void*>;

/// Alpha and beta are read now.
std::function<void()> bind(const problems::Settings& problem, const Operands& operands);

void set_threads(int threads);

/// The version, and the kind of CPU whose kernels it chose.
std::string describe();
std::string core_name();

}  // namespace kiln::openblas
