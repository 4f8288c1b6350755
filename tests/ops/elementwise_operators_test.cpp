#include <cmath>
#include <numbers>

#include "tests/ops/operator_test.h"

namespace kiln::test {
namespace {

Array mapped(const std::vector<double>& values, const std::function<double(double)>& function) {
  std::vector<double> results(values.size());
  std::ranges::transform(values, results.begin(), function);
  return floats(results);
}

TEST(Elementwise, FunctionsOfOneFloatFollowTheirFormulas) {
  const std::vector<std::pair<std::string, double (*)(double)>> formulas = {
      {"Abs", [](double x) { return std::abs(x); }},
      {"Ceil", [](double x) { return std::ceil(x); }},
      {"Celu<alpha=2.0>", [](double x) { return std::max(x, 0.0) + std::min(0.0, 2 * std::expm1(x / 2)); }},
      {"Elu<alpha=2.0>", [](double x) { return x < 0 ? 2 * std::expm1(x) : x; }},
      {"Erf", [](double x) { return std::erf(x); }},
      {"Floor", [](double x) { return std::floor(x); }},
      {"Gelu", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
      {R"(Gelu<approximate="tanh">)",
       [](double x) { return x / 2 * (1 + std::tanh(0.79788456 * (x + 0.044715 * x * x * x))); }},
      {"HardSigmoid", [](double x) { return std::clamp(x / 5 + 0.5, 0.0, 1.0); }},
      {"HardSwish", [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }},
      {"LeakyRelu", [](double x) { return x < 0 ? x / 100 : x; }},
      {"Log", [](double x) { return std::log(x); }},
      {"Mish", [](double x) { return x * std::tanh(std::log1p(std::exp(x))); }},
      {"Neg", [](double x) { return -x; }},
      {"Reciprocal", [](double x) { return 1 / x; }},
      {"Relu", [](double x) { return x < 0 ? 0 : x; }},
      {"Round", [](double x) { return std::nearbyint(x); }},
      {"Selu", [](double x) { return 1.050700987 * (x < 0 ? 1.673263242 * std::expm1(x) : x); }},
      {"Shrink<bias=0.25, lambd=1.0>", [](double x) { return std::abs(x) > 1 ? x - std::copysign(0.25, x) : 0; }},
      {"Sigmoid", [](double x) { return (1 + std::tanh(x / 2)) / 2; }},
      {"Sign", [](double x) { return x == 0 ? 0 : std::copysign(1, x); }},
      {"Softplus", [](double x) { return std::log1p(std::exp(x)); }},
      {"Softsign", [](double x) { return x / (1 + std::abs(x)); }},
      {"Sqrt", [](double x) { return std::sqrt(x); }},
      {"Swish<alpha=2.0>", [](double x) { return x * (1 + std::tanh(x)) / 2; }},
      {"Tanh", [](double x) { return std::tanh(x); }},
      {"ThresholdedRelu", [](double x) { return x > 1 ? x : 0; }},
  };
  const std::vector<double> x = {-200, -3.5, -1, -0.5, 0, 0.25, 1, 2.5, 200};
  for (const auto& [op, formula] : formulas) {
    EXPECT_TRUE(gives({24, "y = " + op + "(x)", {{"x", floats(x)}}}, mapped(x, formula)));
  }
  EXPECT_TRUE(gives({13, "y = Exp(x)", {{"x", floats({0, 1, 200})}}}, floats({1, std::numbers::e, infinity})));
}

TEST(Elementwise, BroadcastsBothWays) {
  const NamedArrays inputs = {{"a", floats({2, 1}, {10, 20})}, {"b", floats({1, 2, 4})}};
  EXPECT_TRUE(gives({7, "y = Add(a, b)", inputs}, floats({2, 3}, {11, 12, 14, 21, 22, 24})));
  EXPECT_TRUE(gives({7, "y = Sub(b, a)", inputs}, floats({2, 3}, {-9, -8, -6, -19, -18, -16})));
  EXPECT_TRUE(gives({7, "y = Mul(a, b)", inputs}, floats({2, 3}, {10, 20, 40, 20, 40, 80})));
  EXPECT_TRUE(gives({7, "y = Div(a, b)", inputs}, floats({2, 3}, {10, 5, 2.5, 20, 10, 5})));
  EXPECT_TRUE(gives({8, "y = Mean(a, b, b, b)", inputs}, floats({2, 3}, {3.25, 4, 5.5, 5.75, 6.5, 8})));
  EXPECT_TRUE(gives({7, "y = Add(a, b)", {{"a", counting({0, 1})}, {"b", counting({3})}}}, counting({0, 3})));
}

TEST(Elementwise, RefusesMismatchedOperands) {
  EXPECT_TRUE(
      is_refused({13, "y = Add(a, b)", {{"a", counting({2})}, {"b", counting({3})}}}, "[2] and [3] do not broadcast"));
  EXPECT_TRUE(
      is_refused({13, "y = Add(a, b)", {{"a", counting({1})}}, {{"b", integers({1})}}}, "int64, but must be float32"));
  EXPECT_TRUE(is_refused({13, "y = Exp(a)", {{"a", integers({1})}}}, "must hold floats"));
  EXPECT_TRUE(
      is_refused({13, "y = PRelu(a, b)", {{"a", counting({1})}, {"b", counting({3})}}}, "does not broadcast to"));
}

TEST(Elementwise, KeepsNaN) {
  const NamedArrays inputs = {{"a", floats({not_a_number, 1, -2})}, {"b", floats({1, not_a_number, 3})}};
  EXPECT_TRUE(gives({13, "y = Max(a, b)", inputs}, floats({not_a_number, not_a_number, 3})));
  EXPECT_TRUE(gives({13, "y = Min(a, b)", inputs}, floats({not_a_number, not_a_number, -2})));
  EXPECT_TRUE(gives({13, "y = Relu(a)", inputs}, floats({not_a_number, 1, 0})));
}

TEST(Clip, TakesItsBoundsFromAttributesUntilOpset11) {
  const NamedArrays inputs = {{"x", floats({-3, 1, 7})}, {"zero", floats({}, {0})}, {"six", floats({}, {6})}};
  EXPECT_TRUE(gives({10, "y = Clip<min=0.0, max=6.0>(x)", inputs}, floats({0, 1, 6})));
  EXPECT_TRUE(gives({11, "y = Clip(x, , six)", inputs}, floats({-3, 1, 6})));
  EXPECT_TRUE(gives({13, "y = Clip(x, six, zero)", inputs}, floats({0, 0, 0})));
  EXPECT_TRUE(is_refused({11, "y = Clip<min=0.0>(x)", inputs}, "unexpected attribute 'min'"));
  EXPECT_TRUE(is_refused({11, "y = Clip(x, x)", inputs}, "must be a scalar"));
}

TEST(Arithmetic, IntegerDivisionAndRemaindersHaveTheRightSigns) {
  const NamedArrays inputs = {{"a", integers({7, -7, 7, -7})}, {"b", integers({2, 2, -2, -2})}};
  EXPECT_TRUE(gives({14, "y = Div(a, b)", inputs}, integers({3, -3, -3, 3})));
  EXPECT_TRUE(gives({14, "y = Div(a, b)", {}, inputs}, integers({3, -3, -3, 3})));
  EXPECT_TRUE(gives({14, "y = Mod(a, b)", inputs}, integers({1, 1, -1, -1})));
  EXPECT_TRUE(gives({14, "y = Mod<fmod=1>(a, b)", inputs}, integers({1, -1, 1, -1})));
}

const std::vector<double>& awkward_floats() {
  static const std::vector<double> values =
      floats({0, 1, -1, 2, -3, 0.1, -0.5, 7.3, 1e30, 1e-30, infinity, -infinity, not_a_number}).reals();
  return values;
}

TEST(Arithmetic, FloatRemainderIsExact) {
  for (const double b : awkward_floats()) {
    EXPECT_TRUE(gives({13, "y = Mod<fmod=1>(a, b)", {{"a", floats(awkward_floats())}, {"b", floats({b})}}},
                      mapped(awkward_floats(), [&](double a) { return std::fmod(a, b); }), 0))
        << b;
  }
  EXPECT_TRUE(is_refused({13, "y = Mod(a, a)", {{"a", floats({1})}}}, "fmod must be 1"));
  EXPECT_TRUE(is_refused({13, "y = Mod<fmod=1>(a, a)", {{"a", Array(float64, {1})}}}, "float64 is not supported"));
}

TEST(Pow, AgreesWithTheCLibrary) {
  for (const double b : awkward_floats()) {
    EXPECT_TRUE(gives({15, "y = Pow(a, b)", {{"a", floats(awkward_floats())}, {"b", floats({b})}}},
                      mapped(awkward_floats(), [&](double a) { return std::pow(a, b); }), 2e-5))
        << b;
  }
  const std::vector<double> bases = {-2, 0, 0.5, 3};
  for (const double b : {0.0, 1.0, 2.0, 7.0, -1.0, -2.0, 0.5, -0.5, 0.75, 1.3, 21.0}) {
    EXPECT_TRUE(gives({15, "y = Pow(a, b)", {{"a", floats(bases)}}, {{"b", floats({b})}}},
                      mapped(bases, [&](double a) { return std::pow(a, b); }), 1e-5))
        << b;
  }
}

TEST(Pow, IsExactForIntegers) {
  EXPECT_TRUE(gives({15, "y = Pow(a, b)", {{"a", integers({3, -2, -1, 2, 0})}, {"b", integers({39, 5, 101, -1, 0})}}},
                    integers({4052555153018976267, -32, -1, 0, 1})));
  EXPECT_TRUE(gives({15, "y = Pow(a, b)", {{"a", integers({9, 49, 10, 5})}, {"b", floats({0.5, 0.5, 0.5, 3})}}},
                    integers({3, 7, 3, 125})));
}

TEST(Logic, ComparesAndSelects) {
  const NamedArrays inputs = {{"a", floats({1, 2, infinity, not_a_number})}, {"b", floats({2})}};
  const auto truths = [](const std::vector<double>& values) { return array_of(boolean, {4}, values); };
  EXPECT_TRUE(gives({16, "y = Less(a, b)", inputs}, truths({1, 0, 0, 0})));
  EXPECT_TRUE(gives({16, "y = LessOrEqual(a, b)", inputs}, truths({1, 1, 0, 0})));
  EXPECT_TRUE(gives({16, "y = Greater(a, b)", inputs}, truths({0, 0, 1, 0})));
  EXPECT_TRUE(gives({16, "y = GreaterOrEqual(a, b)", inputs}, truths({0, 1, 1, 0})));
  EXPECT_TRUE(gives({16, "e = Equal(a, b)  y = Not(e)", inputs}, truths({1, 0, 1, 1})));
  EXPECT_TRUE(gives({16, "n = IsNaN(a)  i = IsInf(a)  y = Or(n, i)", inputs}, truths({0, 0, 1, 1})));
  EXPECT_TRUE(gives({16, "y = IsInf<detect_positive=0>(a)", inputs}, truths({0, 0, 0, 0})));
  EXPECT_TRUE(gives({16, "c = Less(a, b)  y = Where(c, a, b)", inputs}, floats({1, 2, 2, 2})));
}

TEST(Logic, WorksOnBits) {
  const auto bytes = [](const std::vector<double>& values) { return array_of(uint8, {3}, values); };
  const NamedArrays inputs = {{"a", bytes({12, 129, 255})}, {"b", bytes({2, 1, 8})}};
  EXPECT_TRUE(gives({18, "y = BitwiseAnd(a, b)", inputs}, bytes({0, 1, 8})));
  EXPECT_TRUE(gives({18, "y = BitwiseXor(a, b)", inputs}, bytes({14, 128, 247})));
  EXPECT_TRUE(gives({18, "y = BitwiseNot(a)", inputs}, bytes({243, 126, 0})));
  EXPECT_TRUE(gives({18, R"(y = BitShift<direction="LEFT">(a, b))", inputs}, bytes({48, 2, 0})));
  EXPECT_TRUE(gives({18, R"(y = BitShift<direction="RIGHT">(a, b))", inputs}, bytes({3, 64, 0})));
}

TEST(Cast, TruncatesAndSaturates) {
  const NamedArrays inputs = {{"x", floats({-1.9, 0, 0.5, 300})}, {"like", integers({})}};
  EXPECT_TRUE(gives({19, "y = Cast<to=3, saturate=0>(x)", inputs}, array_of(int8, {4}, {-1, 0, 0, 127})));
  EXPECT_TRUE(gives({13, "y = Cast<to=9>(x)", inputs}, array_of(boolean, {4}, {1, 0, 1, 1})));
  EXPECT_TRUE(gives({15, "y = CastLike(x, like)", inputs}, integers({-1, 0, 0, 300})));
  EXPECT_TRUE(is_refused({13, "y = Cast<to=16>(x)", inputs}, "bfloat16 is not supported"));
}

}  // namespace
}  // namespace kiln::test
