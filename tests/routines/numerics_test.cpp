// Answers that a faster method must not change.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>

#include "graph/pipeline.h"
#include "tests/routines/harness.h"

namespace kiln::test {
namespace {

using Numerics = BackEndTest;
KILN_ON_EVERY_BACK_END(Numerics);

TEST_P(Numerics, DenormalsCountOutsideContractions) {
  const Array logits = floats({1, 3}, {0, -88, -90});
  EXPECT_TRUE(is_close(compile({17, "s = Softmax(x)  y = Log(s)", {{"x", logits}}})({logits})[0], logits, 1e-5));
  const Array tiny = floats({1e-40, 1});
  EXPECT_TRUE(is_close(compile({17, "y = Div(x, x)", {{"x", tiny}}})({tiny})[0], floats({1, 1})));
}

TEST_P(Numerics, DenormalsCountInAnEpilogueThatMagnifiesThem) {
  const Array x = floats({2, 1}, {-90, -95});
  const Snippet model{17, "p = MatMul(x, w)  e = Exp(p)  y = Log(e)", {{"x", x}}, {{"w", floats({1, 1}, {1})}}};
  EXPECT_TRUE(is_close(compile(model)({x})[0], x, 1e-5));
}

TEST_P(Numerics, DenormalsCountInAnEpilogueWhoseReaderMagnifiesThem) {
  const Array x = floats({1, 1}, {0});
  const Array tiny = floats({1, 2}, {0x1p-130, 0x1p-129});
  for (const char* rest : {"m = ReduceMax(u)  y = Div(u, m)", "c = Ceil(u)  y = Mul(c, w)"}) {
    const Snippet model{17,
                        std::string("p = MatMul(x, w)  u = Add(p, tiny)  ") + rest,
                        {{"x", x}, {"tiny", tiny}},
                        {{"w", floats({1, 2}, {0.5, 1})}}};
    EXPECT_TRUE(is_close(compile(model)({x, tiny})[0], floats({1, 2}, {0.5, 1}))) << rest;
  }
}

TEST_P(Numerics, SoftplusKeepsItsSmallResults) {
  const Array x = floats({-17, -20, -60});
  EXPECT_TRUE(is_close(compile({17, "s = Softplus(x)  y = Log(s)", {{"x", x}}})({x})[0], x, 1e-5));
}

TEST_P(Numerics, FractionalPowersOfMinusInfinityArePositive) {
  const Array x = floats({-infinity, 16, -1});
  for (const double exponent : {0.5, -0.5, 0.75, -0.75}) {
    const Array y = compile({17, "y = Pow(x, e)", {{"x", x}}, {{"e", floats({}, {exponent})}}})({x})[0];
    EXPECT_TRUE(is_close(y, floats({exponent > 0 ? infinity : 0, std::pow(16, exponent), not_a_number}))) << exponent;
  }
}

TEST_P(Numerics, PaddingIsNotMultipliedByAnInfiniteWeight) {
  const Array x = floats({1, 8, 4, 4}, std::vector<double>(128, 1));
  for (const int64_t groups : {1, 8}) {
    const Array weights = random_floats({8, 8 / groups, 3, 3}, 1);
    weights.as<float>()[0] = INFINITY;
    const std::string nodes = fmt::format("y = Conv<pads=[1,1,1,1], group={}>(x, w)", groups);
    const Snippet stored{17, nodes, {{"x", x}}, {{"w", weights}}};
    EXPECT_TRUE(is_close(compile(stored)({x})[0], stored.y(), 1e-5));
    EXPECT_TRUE(is_close(compile({17, nodes, {{"x", x}, {"w", weights}}})({x, weights})[0], stored.y(), 1e-5));
  }
}

TEST(Fusion, KeepsAKernelWithinTheArgumentsThatEveryGpuTakes) {
  Snippet model{17, "y = Sum(x0", {{"x0", counting({4})}}};
  for (int k = 1; k < 120; ++k)
    model.nodes += ", " + model.inputs.emplace_back(fmt::format("x{}", k), counting({4})).first;
  model.nodes += ")";
  Target target = x86_64_level(2);
  target.gpu = typical_gpu(GpuFamily::mali);
  for (const Step& step : make_plan(model.graph(), target).steps) {
    EXPECT_LE(step.operands.size() * 16, 1024);
    if (step.as<LaunchStep>() != nullptr) {
      EXPECT_EQ(step.device(), Device::gpu);
    }
  }
}

}  // namespace
}  // namespace kiln::test
