// Each graph pass does its job, and the plan that they make keeps the model's meaning.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "graph/layer_key.h"
#include "graph/pipeline.h"
#include "graph/plan/plan_memory.h"
#include "tests/support/arrays.h"
#include "tests/support/plan_run.h"
#include "tests/support/random.h"
#include "tests/support/reference_run.h"

namespace kiln::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsSupersetOf;
using Space = abi::Space;

/// Makes the plan, and expects it to give what the graph does.
Plan program_of(const Snippet& snippet, const std::string& names = "y") {
  Plan plan = make_plan(snippet.graph(names), x86_64_level(3));
  std::vector<Array> inputs;
  for (const auto& [name, value] : snippet.inputs) inputs.push_back(value);
  const std::vector<Array> actual = run_steps(plan, inputs);
  const std::vector<Array> expected = snippet.outputs(names);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(is_close(actual[i], expected[i], 1e-3)) << "output " << i;
  return plan;
}

/// A model of an image `x` with 8 channels. `w`, `v` and `u` are 1x1 filters, `d` depthwise ones, and `s` is positive.
Snippet model(const std::string& nodes) {
  return {17,
          nodes,
          {{"x", random_floats({1, 8, 5, 6}, 1)}},
          {{"w", random_floats({8, 8, 1, 1}, 2)},
           {"v", random_floats({8, 8, 1, 1}, 3)},
           {"u", random_floats({8, 8, 1, 1}, 4)},
           {"d", random_floats({8, 1, 3, 3}, 5)},
           {"b", random_floats({8}, 6)},
           {"s", floats({1, 2, 3, 4, 5, 6, 7, 8})}}};
}

std::vector<std::string> operators_of(const Step& step) {
  std::vector<std::string> types;
  types.reserve(step.explanation.origins.size());
  for (const Origin& origin : step.explanation.origins) types.push_back(origin.op_type);
  return types;
}

bool is_same_place(const abi::Operand& a, const abi::Operand& b) {
  return a.space == b.space && a.index == b.index && a.offset == b.offset;
}

bool overwrites(const Step& later, const Step& earlier) {
  return is_same_place(later.operands[0], earlier.operands[0]);
}

int64_t flops_of(const Plan& plan) {
  int64_t flops = 0;
  for (const Step& step : plan.steps) flops += step.explanation.flops;
  return flops;
}

constexpr const char* to_last = "Transpose<perm=[0,2,3,1]>";
constexpr const char* to_first = "Transpose<perm=[0,3,1,2]>";

TEST(CancelTransposes, GivesTheStepsOfTheSameModelWithChannelsFirst) {
  const Plan converted = program_of(model(fmt::format(
      "c = Conv(x, w)  t = {0}(c)  a = Add(t, b)  r = Relu(a)  f = {1}(r)  e = Conv(f, v)  g = {0}(e)  h = Add(g, r)"
      "m = ReduceMean<axes=[1,2]>(h)  n = {1}(m)  o = Conv(n, u)  p = {0}(o)  q = Mul(h, p)  k = {1}(q)  y = Conv(k, "
      "u)",
      to_last, to_first)));
  const Plan plain = program_of(model(
      "c = Conv(x, w, b)  r = Relu(c)  e = Conv(r, v)  h = Add(e, r)  m = ReduceMean<axes=[2,3]>(h)  o = Conv(m, u)"
      "q = Mul(h, o)  y = Conv(q, u)"));
  EXPECT_EQ(converted.steps.size(), plain.steps.size());
  for (const Step& step : converted.steps) EXPECT_THAT(operators_of(step), testing::Not(Contains("Transpose")));
}

TEST(CancelTransposes, KeepsTheMeaningOfJoinsAndOfValuesThatLeaveTheRegion) {
  for (const int axis : {0, 1, 2, 3}) {
    Snippet snippet = model(fmt::format("t = {}(x)  z = Relu(t)  j = Concat<axis={}>(z, k, t)  f = {}(j)  y = Neg(f)",
                                        to_last, axis, to_first));
    snippet.initializers.emplace_back("k", random_floats({1, 5, 6, 8}, 9));
    program_of(snippet, "y z");
  }
}

/// `big` is `x` at twice its size. One 1x1 convolution of `x` takes `unit` operations.
Snippet upsampled(const std::string& nodes) {
  Snippet snippet = model("big = Resize(x, , twice)  " + nodes);
  snippet.initializers.emplace_back("twice", floats({1, 1, 2, 2}));
  snippet.initializers.emplace_back("wide", random_floats({8, 16, 1, 1}, 7));
  snippet.inputs.emplace_back("z", random_floats({1, 8, 10, 12}, 8));
  return snippet;
}
constexpr int64_t unit = int64_t{2} * 8 * 8 * 5 * 6;

TEST(ShrinkPointwise, ConvolvesBeforeUpsampling) {
  EXPECT_LT(flops_of(program_of(upsampled("c = Conv(big, w, b)  y = Add(c, z)"))), 2 * unit);
}

TEST(ShrinkPointwise, TakesAnUpsampledPartOutOfAConcatenation) {
  for (const char* parts : {"big, z", "z, big"}) {
    const Plan plan = program_of(upsampled(fmt::format("j = Concat<axis=1>({})  y = Conv(j, wide, b)", parts)));
    EXPECT_LT(flops_of(plan), 6 * unit) << parts;
  }
}

TEST(ShrinkPointwise, LeavesPaddedConvolutionsAndInterpolationAlone) {
  EXPECT_GE(flops_of(program_of(upsampled("y = Conv<pads=[0,0,1,0]>(big, w, b)"))), 4 * unit);
  EXPECT_GE(flops_of(program_of(upsampled("l = Resize<mode=\"linear\">(x, , twice)  y = Conv(l, w)"))), 4 * unit);
}

TEST(ShrinkPointwise, ConvolvesAfterAveragingButNotAfterAMaximum) {
  const auto pooled = [](const char* type) {
    const char* const window = "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]";
    return flops_of(program_of(upsampled(fmt::format("c = Conv(z, w)  y = {}<{}>(c)", type, window))));
  };
  EXPECT_LT(pooled("AveragePool"), 2 * unit);
  EXPECT_GE(pooled("MaxPool"), 4 * unit);
}

TEST(FoldScales, LeavesOnlyWeightsAndABiasOfBatchNorm) {
  const Plan plan = program_of(model("c = Conv(x, w, b)  y = BatchNormalization(c, s, b, b, s)"));
  EXPECT_EQ(plan.constants.size(), 2);
  EXPECT_THAT(operators_of(plan.steps.at(0)), IsSupersetOf({"Conv", "BatchNormalization"}));
}

TEST(FoldScales, ScalesAWeightThatBecameALiteral) {
  const Snippet snippet{17,
                        "c = Conv(x, w)  y = Mul(c, k)",
                        {{"x", counting({1, 1, 2, 2})}},
                        {{"w", floats({1, 1, 1, 1}, {3})}, {"k", floats({5})}}};
  EXPECT_EQ(program_of(snippet).steps.size(), 1);
}

TEST(FoldScales, LeavesAConvolutionWithOtherUsersAlone) {
  const Plan plan = program_of(model("c = Conv(x, w)  y = BatchNormalization(c, s, b, b, s)"), "y c");
  EXPECT_THAT(operators_of(plan.steps.at(0)), ElementsAre("Conv"));
}

TEST(Plan, HasNoDuplicateOrDeadNodes) {
  const Plan plan = program_of(model("p = Conv(x, w)  q = Conv(x, w)  dead = Conv(x, v)  y = Mul(p, q)"));
  EXPECT_EQ(plan.constants.size(), 1);
  EXPECT_EQ(std::ranges::count_if(plan.steps, [](const Step& step) { return step.explanation.flops > 1000; }), 1);
}

TEST(InlineViews, CancelsInverseTranspositions) {
  const Plan plan = program_of(
      model("c = Conv(x, w)  p = Transpose<perm=[0,2,3,1]>(c)  q = Transpose<perm=[0,3,1,2]>(p)  r = Relu(q)  "
            "y = GlobalMaxPool(r)"));
  EXPECT_EQ(plan.steps.size(), 2);
}

TEST(Fuse, PutsAResidualAndActivationsInTheConvolution) {
  const Plan plan = program_of(
      model("p = Conv(x, w)  q = Conv(p, v, b)  r = Add(q, p)  g = Sigmoid(r)  m = Mul(r, g)  y = Conv(m, u)"));
  EXPECT_THAT(operators_of(plan.steps.at(1)), ElementsAre("Conv", "Add", "Sigmoid", "Mul"));
}

TEST(Fuse, DoesNotRepeatArithmeticForABroadcast) {
  const Plan plan = program_of(model("p = GlobalAveragePool(x)  g = Sigmoid(p)  y = Mul(x, g)"));
  ASSERT_EQ(plan.steps.size(), 2);
  EXPECT_THAT(operators_of(plan.steps[1]), ElementsAre("Mul"));
}

TEST(ChooseLayouts, NeedsNoReorderInAPlainNetwork) {
  const Plan plan =
      program_of(model("p = Conv(x, w, b)  q = Relu(p)  r = Conv<group=8, pads=[1,1,1,1]>(q, d)  "
                       "m = MaxPool<kernel_shape=[2,2]>(r)  c = Conv(m, v)  y = GlobalAveragePool(c)"));
  ASSERT_EQ(plan.steps.size(), 5);
  for (size_t i = 0; i < 4; ++i) EXPECT_NE(plan.steps[i].explanation.implementation, "generic") << i;
}

TEST(AssignStorage, ConcatenatesAndSplitsWithoutCopies) {
  const Plan plan =
      program_of(model("p = Conv(x, w)  left, right = Split<axis=1>(p)  q = Conv(x, v)  "
                       "j = Concat<axis=1>(left, right, q)  first, second = Split<axis=1>(j)  c = Conv(second, u)  "
                       "m = Add(c, first)  y = GlobalMaxPool(m)"));
  ASSERT_EQ(plan.steps.size(), 4);
  for (size_t i = 0; i < 3; ++i) EXPECT_THAT(operators_of(plan.steps[i]), Contains("Conv")) << i;
}

TEST(AssignStorage, WritesAConcatenationStraightIntoAnOutput) {
  const Plan plan = program_of(model("p = Relu(x)  q = Neg(x)  y = Concat<axis=2>(p, q)"));
  EXPECT_EQ(plan.steps.size(), 2);
  EXPECT_EQ(plan.arena_bytes, 0);
}

TEST(AssignStorage, OverwritesAResidualAtItsLastUse) {
  const Plan plan =
      program_of(model("p = Conv(x, w)  q = Conv(p, v)  r = Conv(q, u)  a = Add(r, p)  y = GlobalMaxPool(a)"));
  EXPECT_TRUE(overwrites(plan.steps.at(2), plan.steps.at(0)));
}

TEST(AssignStorage, KeepsAnOperandThatIsStillNeeded) {
  const Plan by_the_same_kernel =
      program_of(model("p = Conv(x, w)  q = Conv(p, v)  a = Add(q, p)  y = GlobalMaxPool(a)"));
  EXPECT_FALSE(overwrites(by_the_same_kernel.steps.at(1), by_the_same_kernel.steps.at(0)));
  const Plan by_a_later_kernel = program_of(
      model("p = Conv(x, w)  q = Conv(x, v)  a = Add(q, p)  c = Conv(a, u)  m = Mul(c, p)  y = GlobalMaxPool(m)"));
  EXPECT_FALSE(overwrites(by_a_later_kernel.steps.at(1), by_a_later_kernel.steps.at(0)));
}

TEST(AssignStorage, KeepsAnOperandWhoseRangeIsWiderThanTheResults) {
  // Detectors take a label from the position of a score in this way.
  program_of({17,
              "v, i = TopK(x, k)  r = Mod(i, classes)  y = Neg(r)  z = Mul(r, r)",
              {{"x", random_floats({12}, 1)}},
              {{"k", integers({12})}, {"classes", integers({3})}}},
             "y z");
}

TEST(MakeSteps, ChecksIndicesBeforeTheyAreUsed) {
  const Plan plan = program_of({17, "y = Gather(x, i)", {{"x", counting({3})}, {"i", integers({2, -1})}}});
  ASSERT_EQ(plan.steps.size(), 3);
  EXPECT_NE(plan.steps[1].as<CheckStep>(), nullptr);
  EXPECT_TRUE(is_same_place(plan.steps[1].operands[0], plan.steps[0].operands[0]));
  EXPECT_EQ(plan.steps[2].operands[0].space, Space::output);
}

TEST(PlanMemory, AlternatesTwoBuffersAlongAChain) {
  const ArenaPlan plan = plan_memory({{640, 0, 1}, {600, 1, 2}, {640, 2, 3}, {100, 3, 4}});
  EXPECT_THAT(plan.offsets, ElementsAre(0, 640, 0, 640));
  EXPECT_EQ(plan.bytes, 1280);
}

TEST(PlanMemory, NeverOverlapsLiveValues) {
  for (const uint64_t seed : seeds(200)) {
    Random random(seed);
    std::vector<Lifetime> values(20);
    for (Lifetime& value : values) {
      const size_t first = random.below(15);
      value = {random.below(1000), first, first + random.below(5)};
    }
    const auto [offsets, bytes] = plan_memory(values);
    for (size_t a = 0; a < values.size(); ++a) {
      ASSERT_TRUE(offsets[a] % 64 == 0 && offsets[a] + values[a].bytes <= bytes) << "seed " << seed;
      for (size_t b = 0; b < a; ++b) {
        const bool meet_in_time = values[a].first <= values[b].last && values[b].first <= values[a].last;
        const bool meet_in_space =
            std::max(offsets[a], offsets[b]) < std::min(offsets[a] + values[a].bytes, offsets[b] + values[b].bytes);
        ASSERT_FALSE(meet_in_time && meet_in_space) << "seed " << seed;
      }
    }
  }
}

TEST(SplitLongSums, CutsEachAxisThatIsTooLong) {
  const Snippet snippet{17, "y = ReduceMean<axes=[0,2]>(x)", {{"x", random_floats({3, 2, 4501}, 1)}}};
  EXPECT_EQ(program_of(snippet).steps.size(), 3);
}

TEST(Fuse, BoundsAnEpiloguesArithmetic) {
  std::string nodes = "t0 = Conv(x, w)";
  for (int i = 0; i < 20; ++i) nodes += fmt::format("  t{} = Tanh(t{})", i + 1, i);
  const Plan plan = program_of(model(nodes), "t20");
  EXPECT_GT(plan.steps.size(), 2);
  for (const Step& step : plan.steps) EXPECT_LE(step.explanation.origins.size(), 8);
}

TEST(Fuse, BoundsTheNestingOfIndices) {
  std::string nodes = "shape = Shape(x)  r0 = Identity(x)";
  for (int i = 0; i < 12; ++i) {
    nodes += fmt::format("  t{0} = Transpose<perm=[2,0,3,1]>(r{0})  r{1} = Reshape(t{0}, shape)", i, i + 1);
  }
  EXPECT_GE(program_of({17, nodes, {{"x", counting({2, 3, 5, 7})}}}, "r12").steps.size(), 4);
}

TEST(Fold, LeavesAHugeConstantProductToAKernel) {
  const Snippet snippet{
      17, "p = MatMul(c, c)  y = Add(x, p)", {{"x", floats({1})}}, {{"c", Array(float32, {512, 512})}}};
  const Plan plan = make_plan(snippet.graph("y"), x86_64_level(3));
  ASSERT_EQ(plan.steps.size(), 1);
  EXPECT_EQ(plan.steps[0].explanation.implementation, "packed");
}

}  // namespace
}  // namespace kiln::test
