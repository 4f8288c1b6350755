#pragma once

#include <vector>

#include "graph/onnx/walk.h"

namespace kiln {

/// ONNX's Loop, as variables and a `loop` control. The body is first defined on trial, until each carried value's shape
/// can hold what a trip makes of it. One that a trip only extends is appended to, like a scan output.
///
///   y = [];  for i in 0..n: y = Concat(y, f(i))    =>    clear y;  loop: append f(i) to y
std::vector<Tensor> define_loop(Walk& walk, const ModelNode& node);

}  // namespace kiln
