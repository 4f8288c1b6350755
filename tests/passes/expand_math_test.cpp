#include "passes/expand_math.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "ir/interpreter.h"
#include "ir/traversal.h"

namespace kiln {
namespace {

/// y = op(x), expanded, over `size` elements taken `lanes` at a time.
Kernel expanded_kernel(Op op, Type type, int64_t size, int64_t lanes) {
  const Tensor x = placeholder("x", type, {size});
  const Tensor y = placeholder("y", type, {size});
  const Expr i = axis("i", size / lanes);
  const Index index = {lanes == 1 ? i : ramp(i * lanes, 1, lanes)};
  const Expr always = lanes == 1 ? truth(true) : broadcast(truth(true), lanes);
  const Stmt store = make(Store{y, index, operate(op, {load(x, index, always)}), always});
  return {"expanded", {x, y}, i, size / lanes, expand_math(store)};
}

template <typename Real>
class ExpandMath : public testing::Test {
 protected:
  using Limits = std::numeric_limits<Real>;
  static constexpr Type type = sizeof(Real) == 4 ? float32 : float64;
  static constexpr Real infinity = Limits::infinity();

  static std::vector<Real> run(Op op, const std::vector<Real>& inputs, int64_t lanes) {
    const Array x(type, {std::ssize(inputs)});
    const Array y(type, {std::ssize(inputs)});
    std::ranges::copy(inputs, x.as<Real>().begin());
    interpret(expanded_kernel(op, type, x.size(), lanes), {x, y});
    return {y.as<Real>().begin(), y.as<Real>().end()};
  }

  static Real at(Op op, Real x) { return run(op, {x}, 1).front(); }

  /// The greatest error, in units in the last place, at points spread evenly over an interval and mapped by `spread`.
  static double worst_error(
      Op op, long double (*exact)(long double), double low, double high,
      double (*spread)(double) = [](double x) { return x; }) {
    constexpr int count = 4000;
    std::vector<Real> inputs;
    inputs.reserve(count);
    for (int i = 0; i < count; ++i)
      inputs.push_back(static_cast<Real>(spread(std::lerp(low, high, i / (count - 1.0)))));
    const std::vector<Real> outputs = run(op, inputs, 8);
    double worst = 0;
    for (int i = 0; i < count; ++i) {
      const long double expected = exact(inputs[i]);
      const long double unit = std::ldexp(1.0L, std::ilogb(expected) + 1 - Limits::digits);
      const auto error = static_cast<double>(std::abs(outputs[i] - expected) / unit);
      worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
    }
    return worst;
  }
};

using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(ExpandMath, Reals);

TYPED_TEST(ExpandMath, ExpIsAccurateUpToOverflow) {
  const double low = std::log(TestFixture::Limits::min()) + 0.35;
  const double high = std::log(TestFixture::Limits::max()) - 1e-4;
  EXPECT_LT(this->worst_error(Op::exp, expl, low, high), 3);
  EXPECT_LT(this->worst_error(Op::exp, expl, -1, 1), 3);
}

TYPED_TEST(ExpandMath, ExpHandlesSpecialValues) {
  EXPECT_EQ(this->at(Op::exp, 0), 1);
  EXPECT_EQ(this->at(Op::exp, std::log(TestFixture::Limits::max()) + TypeParam{0.001}), this->infinity);
  EXPECT_EQ(this->at(Op::exp, std::log(TestFixture::Limits::denorm_min()) - 1), 0);
  EXPECT_EQ(this->at(Op::exp, std::log(TestFixture::Limits::denorm_min() * 100)),
            TestFixture::Limits::denorm_min() * 100);
  EXPECT_EQ(this->at(Op::exp, this->infinity), this->infinity);
  EXPECT_EQ(this->at(Op::exp, -this->infinity), 0);
}

TYPED_TEST(ExpandMath, LogIsAccurateForEveryExponentAndNearOne) {
  const double reach = TestFixture::Limits::max_exponent - 2;
  EXPECT_LT(this->worst_error(Op::log, logl, -reach, reach + 1.99, exp2), 2);
  EXPECT_LT(this->worst_error(Op::log, logl, -reach - TestFixture::Limits::digits + 1, -reach, exp2), 2);
  EXPECT_LT(this->worst_error(Op::log, logl, 0.5, 2.1), 2);
  EXPECT_LT(this->worst_error(Op::log, logl, 0.999, 1.001), 2);
}

TYPED_TEST(ExpandMath, LogHandlesSpecialValues) {
  EXPECT_EQ(this->at(Op::log, 1), 0);
  EXPECT_EQ(this->at(Op::log, 0), -this->infinity);
  EXPECT_EQ(this->at(Op::log, -0.0), -this->infinity);
  EXPECT_EQ(this->at(Op::log, this->infinity), this->infinity);
  EXPECT_TRUE(std::isnan(this->at(Op::log, -1)));
  EXPECT_TRUE(std::isnan(this->at(Op::log, -this->infinity)));
}

TYPED_TEST(ExpandMath, TanhIsAccurateEvenNearZero) {
  EXPECT_LT(this->worst_error(Op::tanh, tanhl, -25, 25), 3);
  EXPECT_LT(this->worst_error(Op::tanh, tanhl, -1, 1), 3);
  EXPECT_LT(this->worst_error(Op::tanh, tanhl, -100, 0, exp2), 3);
}

TYPED_TEST(ExpandMath, ErfIsAccurateEvenNearZero) {
  EXPECT_LT(this->worst_error(Op::erf, erfl, -7, 7), TestFixture::type == float32 ? 6 : 3);
  EXPECT_LT(this->worst_error(Op::erf, erfl, -100, 0, exp2), 3);
}

TYPED_TEST(ExpandMath, TanhAndErfKeepTheSignOfZeroAndSaturate) {
  for (const Op op : {Op::tanh, Op::erf}) {
    EXPECT_EQ(this->at(op, 0), 0) << name(op);
    EXPECT_TRUE(std::signbit(this->at(op, -0.0))) << name(op);
    EXPECT_EQ(this->at(op, this->infinity), 1) << name(op);
    EXPECT_EQ(this->at(op, -this->infinity), -1) << name(op);
  }
}

TYPED_TEST(ExpandMath, KeepsNan) {
  for (const Op op : {Op::exp, Op::log, Op::tanh, Op::erf}) {
    EXPECT_TRUE(std::isnan(this->at(op, TestFixture::Limits::quiet_NaN()))) << name(op);
  }
}

TYPED_TEST(ExpandMath, LeavesOnlyBasicOperations) {
  const std::vector functions = {Op::exp, Op::log, Op::tanh, Op::erf};
  for (const Op op : functions) {
    for (const Expr& part : parts(all_expressions(expanded_kernel(op, TestFixture::type, 8, 4).body))) {
      EXPECT_EQ(std::ranges::count(functions, part.op()), 0) << name(op) << " left " << name(part.op());
    }
  }
}

/// `function` of each input, expanded as after a convolution.
std::vector<float> run_flushed(Expr (*function)(const Expr&), const std::vector<float>& inputs) {
  const Array from(float32, {std::ssize(inputs)});
  const Array to(float32, {std::ssize(inputs)});
  std::ranges::copy(inputs, from.as<float>().begin());
  const Tensor x = placeholder("x", float32, {from.size()});
  const Tensor y = placeholder("y", float32, {from.size()});
  const Expr i = axis("i", from.size());
  const Stmt body = expand_math(make(Store{y, {i}, function(x[{i}]), truth(true)}), {.may_flush_denormals = true});
  interpret({"expanded", {x, y}, i, from.size(), body}, {from, to});
  return {to.as<float>().begin(), to.as<float>().end()};
}

Expr silu(const Expr& x) { return x * (1 / (1 + exp(-x))); }
Expr steep_swish(const Expr& x) { return x / (exp(x * -2) + 1); }

TEST(ExpandGate, IsGoodToAMillionth) {
  for (const auto& [function, slope] : {std::pair(&silu, 1.0), std::pair(&steep_swish, 2.0)}) {
    std::vector<float> inputs;
    for (int step = -4000; step <= 4000; ++step) inputs.push_back(static_cast<float>(step * 0.0213 / slope));
    const std::vector<float> outputs = run_flushed(function, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const double x = inputs[i];
      const double expected = x / (1 + std::exp(-slope * x));
      // Far out, the rounding of log2(e) counts too, though for less than that of x itself.
      const double tolerance = 1e-6 + 6e-8 * std::max(-slope * x, 0.0);
      ASSERT_NEAR(outputs[i], expected, tolerance * std::abs(expected)) << x;
    }
  }
}

TEST(ExpandGate, LeavesAScaledProbabilityAlone) {
  const std::vector<float> inputs = {-3.3F, -0.7F, 0.2F, 1.9F, 5.1F};
  std::vector<float> expected = run_flushed([](const Expr& x) { return 1 / (1 + exp(-x)); }, inputs);
  for (float& probability : expected) probability *= 255;
  EXPECT_EQ(run_flushed([](const Expr& x) { return 1 / (1 + exp(-x)) * 255; }, inputs), expected);
}

TEST(ExpandGate, HandlesSpecialValues) {
  using Limits = std::numeric_limits<float>;
  for (const auto function : {silu, steep_swish}) {
    const std::vector<float> kept = {0, 100, Limits::max() / 2, Limits::infinity()};
    EXPECT_EQ(run_flushed(function, kept), kept);
    EXPECT_EQ(run_flushed(function, {-100, Limits::lowest() / 2}), std::vector<float>(2, 0));
    for (const float result : run_flushed(function, {Limits::quiet_NaN(), -Limits::infinity()}))
      EXPECT_TRUE(std::isnan(result));
  }
}

}  // namespace
}  // namespace kiln
