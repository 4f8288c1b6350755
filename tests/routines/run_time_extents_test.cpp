// Ordinary operators on dimensions that depend on data. Each must do what it does when the same shapes are fixed.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <exception>
#include <limits>

#include "tests/routines/harness.h"

namespace kiln::test {
namespace {

constexpr int64_t capacity = 19;
constexpr int64_t width = 6;

const NamedArrays& constants() {
  static const NamedArrays arrays = {
      {"zero", integers({0})},
      {"one", integers({1})},
      {"two", integers({2})},
      {"six", integers({width})},
      {"rest", integers({-1})},
      {"back", integers({-3})},
      {"end", integers({std::numeric_limits<int64_t>::max()})},
      {"start", integers({std::numeric_limits<int64_t>::min()})},
      {"none", Array::of_integers({}, {0})},
      {"unit", Array::of_integers({}, {1})},
      {"weights", random_floats({width, 20}, 1)},
      {"three_rows", random_floats({3, width}, 2)},
      {"filters", random_floats({8, 1, 2, 2}, 3)},
      {"image", integers({-1, 1, 2, 3})},
      {"scales", floats({1.5, 1})},
  };
  return arrays;
}

class RunTimeExtents : public BackEndTest {
 protected:
  /// `nodes` compute y from x, which is [n, 6], and z, which is [m, 6]. `rows` and `others` are n and m as lists.
  static void expect_as_if_fixed(const std::string& nodes) {
    const std::string all = "rows = Shape<end=1>(x)  others = Shape<end=1>(z) " + nodes;
    const Array room(float32, {capacity, width});
    const Runner run = compile({18,
                                cut("x", "all_x", "n") + cut("z", "all_z", "m") + all,
                                {{"all_x", room}, {"n", integers({0})}, {"all_z", room}, {"m", integers({0})}},
                                constants()});
    for (const auto& [n, m] : {std::pair{19, 19}, {4, 2}, {3, 3}, {1, 5}, {6, 1}, {0, 0}, {0, 1}, {2, 0}}) {
      SCOPED_TRACE(fmt::format("{} with n = {} and m = {}", nodes, n, m));
      const Array x = random_floats({n, width}, 4);
      const Array z = random_floats({m, width}, 5);
      const Snippet fixed{18, all, {{"x", x}, {"z", z}}, constants()};
      const auto y = [&] { return run({x, integers({n}), z, integers({m})})[0]; };
      if (fixed.error().empty()) {
        EXPECT_TRUE(is_close(y(), fixed.y(), 1e-5));
      } else {
        EXPECT_THAT(y, testing::ThrowsMessage<std::exception>(testing::HasSubstr("node 'y'")));
      }
    }
  }
};
// These tensors are too small to be shared among threads.
INSTANTIATE_TEST_SUITE_P(, RunTimeExtents,
                         testing::Values(BackEnd::evaluator, BackEnd::interpreter, BackEnd::host, BackEnd::device),
                         testing::PrintToStringParamName());

TEST_P(RunTimeExtents, Broadcast) {
  expect_as_if_fixed("y = Sub(x, z)");
  expect_as_if_fixed("y = Add(x, three_rows)");
  expect_as_if_fixed("a = Relu(x)  c = Less(a, x)  y = Where(c, x, z)");
  expect_as_if_fixed("s = Shape(z)  y = Expand(x, s)");
}

TEST_P(RunTimeExtents, Reshape) {
  expect_as_if_fixed("y = Reshape(x, rest)");
  expect_as_if_fixed("s = Concat<axis=0>(two, rest)  t = Transpose(x)  y = Reshape(t, s)");
  expect_as_if_fixed("s = Concat<axis=0>(others, six)  y = Reshape(x, s)");
  expect_as_if_fixed("s = Concat<axis=0>(six, rows)  y = Reshape<allowzero=1>(x, s)");
  expect_as_if_fixed("y = Squeeze(x, zero)");
}

TEST_P(RunTimeExtents, Cut) {
  expect_as_if_fixed("y = Slice(x, two, end)");
  expect_as_if_fixed("y = Slice(x, back, others)");
  expect_as_if_fixed("y = Slice(x, others, start, zero, back)");
  expect_as_if_fixed("s = Concat<axis=0>(others, two)  y, b = Split(x, s)");
  expect_as_if_fixed("y, b = Split<num_outputs=2>(x)");
}

TEST_P(RunTimeExtents, JoinRepeatAndPad) {
  expect_as_if_fixed("y = Concat<axis=0>(x, three_rows, z)");
  expect_as_if_fixed("y = Concat<axis=1>(x, z)");
  expect_as_if_fixed("r = Concat<axis=0>(others, two)  y = Tile(x, r)");
  expect_as_if_fixed("p = Concat<axis=0>(others, one, back, zero)  y = Pad(x, p)");
  expect_as_if_fixed(R"(p = Concat<axis=0>(two, zero, one, zero)  y = Pad<mode="reflect">(x, p))");
}

TEST_P(RunTimeExtents, Gather) {
  const std::string below_m = "k = Squeeze(others)  i = Range(none, k, unit) ";
  expect_as_if_fixed(below_m + "y = Gather(x, i)");
  expect_as_if_fixed(below_m + "t = Unsqueeze(i, one)  y = GatherND(x, t)");
  expect_as_if_fixed(below_m + "t = Unsqueeze(i, one)  y = GatherElements<axis=1>(x, t)");
  expect_as_if_fixed("y = Gather(x, back)");
}

TEST_P(RunTimeExtents, Reduce) {
  expect_as_if_fixed("y = ReduceMax(x)");
  expect_as_if_fixed("y = ReduceMean(x, zero)");
  expect_as_if_fixed("y = ArgMin(x)");
  expect_as_if_fixed("y = Softmax<axis=0>(x)");
}

TEST_P(RunTimeExtents, MultiplyAndConvolve) {
  expect_as_if_fixed("y = MatMul(x, weights)");
  expect_as_if_fixed("y = Gemm<transB=1>(x, z)");
  expect_as_if_fixed("y = Gemm<transA=1>(x, z)");
  expect_as_if_fixed("a = Unsqueeze(x, one)  b = Unsqueeze(z, two)  y = MatMul(a, b)");
  expect_as_if_fixed("a = Reshape(x, image)  c = Conv<pads=[1,1,1,1]>(a, filters)  y = MaxPool<kernel_shape=[2,2]>(c)");
}

TEST_P(RunTimeExtents, Resize) {
  const std::string sizes = "s = Concat<axis=0>(others, six) ";
  expect_as_if_fixed(sizes + R"(y = Resize<mode="linear">(x, , , s))");
  expect_as_if_fixed(sizes + R"(y = Resize<mode="cubic", exclude_outside=1>(x, , , s))");
  expect_as_if_fixed(R"(y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , scales))");
}

TEST_P(RunTimeExtents, Choose) {
  const std::string condition = "c = Less(rows, others) ";
  expect_as_if_fixed(condition + R"(y = If<then_branch = a () => (float r) { r = Neg(x) },
                                           else_branch = b () => (float r) { r = Transpose(z) }>(c))");
  // The index is out of range only where its branch is not taken.
  expect_as_if_fixed(condition + R"(y = If<then_branch = a () => (float r) { r = Gather(z, rows) },
                                           else_branch = b () => (float r) { r = Slice(three_rows, zero, zero) }>(c))");
}

}  // namespace
}  // namespace kiln::test
