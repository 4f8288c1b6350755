#include "ops/routines/scan.h"

#include <fmt/format.h>

#include "ir/interpreter.h"
#include "ops/routines/threads.h"
#include "tests/routines/harness.h"

namespace kiln::test {
namespace {

/// A sequential sum.
Array expected_sums(const Array& x, const Scan& scan) {
  const std::vector<double> values = x.reals();
  const int64_t length = x.shape()[scan.axis];
  const int64_t stride = element_count(std::span(x.shape()).subspan(scan.axis + 1));
  const int64_t count = x.size();
  std::vector<double> sums(count);
  for (int64_t step = 0; step < count; ++step) {
    const int64_t i = scan.is_reverse ? count - 1 - step : step;
    const int64_t previous = scan.is_reverse ? i + stride : i - stride;
    if (step / stride % length > 0) sums[i] = sums[previous] + (scan.is_exclusive ? values[previous] : 0);
    if (!scan.is_exclusive) sums[i] += values[i];
  }
  return array_of(x.type(), x.shape(), sums);
}

std::string cumulative_sum(const Scan& scan) {
  return fmt::format("axis = Constant<value=int64{{{}}}>()  y = CumSum<exclusive={:d}, reverse={:d}>(x, axis)",
                     scan.axis, scan.is_exclusive, scan.is_reverse);
}

class PrefixSum : public BackEndTest {
 protected:
  /// One compiled model, at each of `lengths` along `dimension`.
  void check(Type type, Extents shape, const Scan& scan, size_t dimension, const std::vector<int64_t>& lengths) {
    const Runner run = compile({17,
                                cut("x", "all", "n", static_cast<int64_t>(dimension)) + cumulative_sum(scan),
                                {{"all", Array(type, shape)}, {"n", integers({0})}}});
    for (const int64_t length : lengths) {
      shape[dimension] = length;
      const Array x = sample(type, shape, scan);
      EXPECT_TRUE(is_close(run({x, integers({length})})[0], expected_sums(x, scan), 0)) << to_string(shape);
    }
  }

  void check_fixed(Type type, const Extents& shape, const Scan& scan) {
    const Array x = sample(type, shape, scan);
    EXPECT_TRUE(is_close(compile({17, cumulative_sum(scan), {{"x", x}}})({x})[0], expected_sums(x, scan), 0))
        << to_string(shape) << ", " << cumulative_sum(scan);
  }

 private:
  /// An infinity or a NaN hides every later sum, so only lines of odd length have them, and about one each.
  Array sample(Type type, const Extents& shape, const Scan& scan) {
    const size_t rarity = type.is_float() && shape[scan.axis] % 2 == 1 ? shape[scan.axis] + 1 : 0;
    return array_of(type, shape, awkward_values(random_, element_count(shape), 3, rarity));
  }

  Random random_{seeds(1)[0]};
};
KILN_ON_EVERY_BACK_END(PrefixSum);

TEST_P(PrefixSum, TakesAnyLength) {
  const int64_t tile = 7 * work_group_size(target());
  const std::vector<int64_t> sizes = {7, 8, tile, 4 * tile, 8 * tile, 1 << 16};
  check(float32, {longest()}, {}, 0, lengths_around(sizes, longest()));
  check(int32, {8 * tile + 1}, {.is_exclusive = true, .is_reverse = true}, 0, lengths_around(sizes, 8 * tile + 1));
}

TEST_P(PrefixSum, TakesAnyNumberOfRowsAndColumns) {
  const int64_t rows = std::min<int64_t>(longest() / 19, 4'200);  // On a GPU, more than 64² rows take three levels.
  check(float32, {rows, 19}, {.is_reverse = true}, 0, lengths_around({64, 128, 4'096}, rows));
  check(float32, {2, 3, 70}, {.axis = 1, .is_exclusive = true}, 2, lengths_around({4, 8, 16, 64}, 70));
}

TEST_P(PrefixSum, FollowsAnyAxisInBothDirections) {
  check_fixed(float32, {3, 2, 5, 4}, {.axis = 1, .is_reverse = true});
  check_fixed(float32, {70, 37}, {.axis = 1, .is_exclusive = true});
  check_fixed(int64, {2, 130, 3}, {.axis = 1, .is_exclusive = true, .is_reverse = true});
  check_fixed(int8, {9, 5}, {.axis = 1});
  check_fixed(int64, {2, 3'090}, {});
}

TEST_P(PrefixSum, LeavesAnInfinityOutOfItsOwnExclusiveSum) {
  const Array x = floats({1, infinity, 2, -infinity, 3});
  EXPECT_TRUE(is_close(compile({17, cumulative_sum({.is_exclusive = true}), {{"x", x}}})({x})[0],
                       floats({0, 1, infinity, infinity, not_a_number})));
}

TEST(PrefixSumKernels, TakeALevelMoreOnlyForLongerLines) {
  const auto count = [](const Target& target, int64_t length) {
    Knobs defaults;
    return prefix_sum_kernels(target, placeholder("x", float32, {length}), placeholder("y", float32, {length}), {},
                              defaults)
        .size();
  };
  const Target gpu{.gpu = typical_gpu(GpuFamily::opencl)};
  EXPECT_EQ(count(gpu, 1'000), 1);
  EXPECT_EQ(count(gpu, 1'000'000), 3);
  EXPECT_EQ(count(gpu, 10'000'000), 5);
  EXPECT_EQ(count({}, 10'000'000), 1);
}

TEST(PrefixSumKernels, ShareLinesOfUnboundedNumberAmongFewTasks) {
  const Expr count = run_time_extent("count", int64_t{1} << 30);
  const Tensor x = placeholder("x", float32, {count, 2});
  Knobs defaults;
  EXPECT_LE(prefix_sum_kernels({}, x, placeholder_for(x), {.axis = 1}, defaults).at(0).tasks, 1024);
  for (const int64_t lines : lengths_around({1024}, 2'500)) {
    const Array values = counting({lines, 2});
    const Arrays known = {{x, values}, {count.tensor(), Array::of_integers({}, {lines})}};
    EXPECT_TRUE(is_close(evaluate(prefix_sum(x, {.axis = 1}), known), expected_sums(values, {.axis = 1}))) << lines;
  }
}

}  // namespace
}  // namespace kiln::test
