// Tensors that no pure function defines, such as a prefix sum or a sorted order.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/stmt.h"
#include "ir/target.h"

namespace kiln {

/// Fills a tensor by running kernels, written with `Team`, one after another.
struct Routine {
  /// Any other placeholder that the kernels store to is a temporary, which starts uninitialised. Passes replace
  /// tensors, so a builder captures none, and no run-time extent either: it takes them all from its arguments.
  using Builder =
      std::function<std::vector<Kernel>(const Target&, const std::vector<Tensor>& operands, const Tensor& result)>;

  std::string name;
  std::string settings;  ///< All that `build` has captured, in words. Routines that agree in this are shared.
  /// Stages with no reduction that belong to the routine, so that views and arithmetic can be fused into them.
  std::vector<Tensor> operands;
  Builder build;
};

/// The result of `routine`, whose operands may be any tensors. It has the type, shape and range of `like`.
Tensor make_routine(const Tensor& like, Routine routine);

}  // namespace kiln
