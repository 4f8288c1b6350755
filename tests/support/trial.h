// Checking a scheduled computation against the unscheduled stages.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <vector>

#include "graph/layout.h"
#include "ir/computation.h"
#include "ir/interpreter.h"
#include "passes/lower.h"
#include "tests/support/random.h"

namespace kiln::test {

/// Whole numbers from -3 to 3, so that sums are exact in any order.
Array small_integers(Type type, const std::vector<int64_t>& shape, Random& random);

/// Adds small integers for each placeholder behind `output` that `known` lacks. Run-time extents must be known.
Arrays with_random_inputs(const Tensor& output, Random& random, Arrays known = {});

/// A computation, with arguments for its kernel and the result that the kernel must give.
class Trial {
 public:
  using Runner = std::function<void(const Kernel&, const std::vector<Array>&)>;

  /// Every tensor in `inputs` is bound, and the schedule is empty.
  Trial(const Tensor& output, const Arrays& inputs, const Layouts& layouts = {});
  Trial(const Tensor& output, const Array& expected, const Arrays& inputs, const Layouts& layouts);

  [[nodiscard]] Computation& computation() { return computation_; }
  StageSchedule& operator[](const Tensor& stage) { return computation_.schedule[stage]; }

  /// For a kernel whose sums are not of whole numbers. Below 300, a result that is off by one still fails.
  void allow_rounding() { tolerance_ = 3e-3; }

  /// Whether the kernel writes exactly the expected elements, and nothing between or after them.
  [[nodiscard]] testing::AssertionResult is_passed_by(const Kernel& kernel, const Runner& run = interpret) const;

  /// Lowers the computation, and expects the right result after every pass.
  [[nodiscard]] OrRefusal<Kernel> lower_checking_passes(const std::string& name = "kernel") const;

 private:
  Array bind(const Tensor& tensor, const Array& elements, Layout layout);

  Computation computation_;
  Array expected_;
  std::vector<Array> inputs_;
  double tolerance_ = 0;
};

}  // namespace kiln::test
