// Models with float16 tensors. The interpreter's conversions are the C++ compiler's, and the kernels' are Kiln's own.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "tests/routines/harness.h"

namespace kiln::test {
namespace {

using Half = BackEndTest;
INSTANTIATE_TEST_SUITE_P(, Half, testing::Values(BackEnd::threads, BackEnd::device), testing::PrintToStringParamName());

Array every_half() {
  const Array halves(float16, {1 << 16});
  std::iota(halves.as<uint16_t>().begin(), halves.as<uint16_t>().end(), 0);
  return halves;
}

TEST_P(Half, EveryValueWidensExactly) {
  const Array x = every_half();
  EXPECT_TRUE(is_close(compile({13, "y = Cast<to=1>(x)", {{"x", x}}})({x})[0], floats(x.reals()), 0));
}

TEST_P(Half, NarrowingRoundsOnceAndTiesToEven) {
  const std::vector<double> halves = every_half().reals();
  std::vector<double> values = {65519.99, 65520, 1e30, -1e300, 1e-30, not_a_number};
  for (size_t k = 0; k + 1 < halves.size(); ++k) {
    const double tie = (halves[k] + halves[k + 1]) / 2;
    values.insert(values.end(), {tie, tie * (1 + 1e-7), tie * (1 + 1e-12), tie * (1 - 1e-12)});
  }
  for (const Type type : {float32, float64}) {
    const Array x = array_of(type, {std::ssize(values)}, values);
    EXPECT_TRUE(
        is_close(compile({13, "y = Cast<to=10>(x)", {{"x", x}}})({x})[0], array_of(float16, x.shape(), x.reals()), 0));
  }
}

TEST_P(Half, AnOverflowIsInfinite) {
  const Array x = array_of(float16, {2}, {300, 255});
  EXPECT_TRUE(
      is_close(compile({20, "a = Mul(x, x)  y = IsInf(a)", {{"x", x}}})({x})[0], array_of(boolean, {2}, {1, 0})));
}

TEST_P(Half, ArithmeticIsInSinglePrecisionAndKeepsTheModelsTypes) {
  const Array x = array_of(float16, {1, 2}, {300, 0.5});
  const Snippet snippet{17,
                        "square = Mul(x, x)  y = Div(square, x)  n, mean = LayerNormalization(x, w)  "
                        "like = CastLike(mean, x)  is_large = Greater(x, w)  chosen = Where(is_large, x, w)",
                        {{"x", x}},
                        {{"w", array_of(float16, {2}, {1, 2})}}};
  const std::vector<Array> outputs = compile(snippet, "y square n mean like chosen")({x});
  EXPECT_TRUE(is_close(outputs[0], x));
  EXPECT_TRUE(is_close(outputs[1], array_of(float16, {1, 2}, {infinity, 0.25})));
  EXPECT_TRUE(is_close(outputs[2], array_of(float16, {1, 2}, {1, -2})));
  EXPECT_TRUE(is_close(outputs[3], floats({1, 1}, {150.25})));
  EXPECT_TRUE(is_close(outputs[4], array_of(float16, {1, 1}, {150.25})));
  EXPECT_TRUE(is_close(outputs[5], array_of(float16, {1, 2}, {300, 2})));
}

}  // namespace
}  // namespace kiln::test
