// Reductions, and the normalisations that are built from them.

#include <cmath>
#include <numbers>

#include "tests/ops/operator_test.h"

namespace kiln::test {
namespace {

using std::numbers::ln2;

TEST(Reduce, CombinesEachRow) {
  const std::vector<std::pair<std::string, std::vector<double>>> cases = {
      {"Sum", {-1, 17}},
      {"Prod", {-12, 60}},
      {"Mean", {-0.5, 8.5}},
      {"Max", {3, 12}},
      {"Min", {-4, 5}},
      {"L1", {7, 17}},
      {"L2", {5, 13}},
      {"SumSquare", {25, 169}},
      {"LogSum", {not_a_number, std::log(17)}},
      {"LogSumExp", {3 + std::log1p(std::exp(-7)), 12 + std::log1p(std::exp(-7))}},
  };
  const NamedArrays inputs = {{"x", floats({2, 2}, {3, -4, 5, 12})}, {"axes", integers({-1})}};
  for (const auto& [kind, expected] : cases) {
    EXPECT_TRUE(gives({11, "y = Reduce" + kind + "<axes=[1]>(x)", inputs}, floats({2, 1}, expected)));
    EXPECT_TRUE(gives({18, "y = Reduce" + kind + "<keepdims=0>(x, axes)", inputs}, floats(expected)));
  }
}

TEST(Reduce, ReadsItsAxesAsEachOpsetHasThem) {
  const NamedArrays inputs = {{"x", counting({2, 2, 2})}, {"outer", integers({2, 0})}, {"none", integers({})}};
  EXPECT_TRUE(gives({13, "y = ReduceSum(x, outer)", inputs}, floats({1, 2, 1}, {10, 18})));
  EXPECT_TRUE(is_refused({13, "y = ReduceMax(x, outer)", inputs}, "unexpected input 1"));
  EXPECT_TRUE(is_refused({18, "y = ReduceMax<axes=[0]>(x)", inputs}, "unexpected attribute 'axes'"));
  EXPECT_TRUE(gives({13, "y = ReduceSum<keepdims=0>(x, none)", inputs}, floats({}, {28})));
  EXPECT_TRUE(gives({13, "y = ReduceSum<noop_with_empty_axes=1>(x, none)", inputs}, counting({2, 2, 2})));
  EXPECT_TRUE(is_refused({11, "y = ReduceSum<axes=[3]>(x)", inputs}, "axis 3 does not exist"));
  EXPECT_TRUE(is_refused({11, "y = ReduceSum<axes=[2,-1]>(x)", inputs}, "axis 2 is listed twice"));
}

TEST(Reduce, HandlesEmptyInfiniteAndBooleanInputs) {
  EXPECT_TRUE(gives({18, "y = ReduceMax(x)", {{"x", counting({0})}}}, floats({-infinity})));
  EXPECT_TRUE(gives({18, "y = ReduceProd(x)", {{"x", counting({0})}}}, floats({1})));
  EXPECT_TRUE(gives({18, "y = ReduceLogSumExp(x)", {{"x", floats({-infinity, -infinity})}}}, floats({-infinity})));
  EXPECT_TRUE(gives({18, "y = ReduceLogSumExp(x)", {{"x", floats({500, 500})}}}, floats({500 + ln2})));
  EXPECT_TRUE(gives({20, "y = ReduceMin(x)", {{"x", array_of(boolean, {2}, {1, 0})}}}, array_of(boolean, {1}, {0})));
}

TEST(ArgMax, BreaksTiesAsAsked) {
  const NamedArrays inputs = {{"x", floats({1, 5, 0, 5, 0})}};
  EXPECT_TRUE(gives({13, "y = ArgMax(x)", inputs}, integers({1})));
  EXPECT_TRUE(gives({13, "y = ArgMax<select_last_index=1>(x)", inputs}, integers({3})));
  EXPECT_TRUE(gives({13, "y = ArgMin<keepdims=0>(x)", inputs}, array_of(int64, {}, {2})));
  EXPECT_TRUE(gives({13, "y = ArgMax(x)", {{"x", floats({9, not_a_number, 1})}}}, integers({1})));
  EXPECT_TRUE(is_refused({13, "y = ArgMax(x)", {{"x", counting({0})}}}, "axis 0 is empty"));
}

TEST(Softmax, FlattensBeforeOpset13) {
  const NamedArrays inputs = {{"x", floats({1, 2, 2}, {0, std::log(3), 0, std::log(3)})}};
  EXPECT_TRUE(gives({11, "y = Softmax(x)", inputs}, floats({1, 2, 2}, {0.125, 0.375, 0.125, 0.375})));
  EXPECT_TRUE(gives({13, "y = Softmax(x)", inputs}, floats({1, 2, 2}, {0.25, 0.75, 0.25, 0.75})));
  EXPECT_TRUE(gives({13, "y = Softmax<axis=1>(x)", inputs}, floats({1, 2, 2}, {0.5, 0.5, 0.5, 0.5})));
}

TEST(Softmax, DoesNotOverflow) {
  const NamedArrays inputs = {{"x", floats({1000, 1000, 0})}};
  EXPECT_TRUE(gives({13, "y = Softmax(x)", inputs}, floats({0.5, 0.5, 0})));
  EXPECT_TRUE(gives({13, "y = LogSoftmax(x)", inputs}, floats({-ln2, -ln2, -1000 - ln2})));
}

TEST(BatchNormalization, FoldsToOneStageUnlessItMeasuresTheBatch) {
  const NamedArrays inputs = {{"x", counting({1, 2, 2})}};
  const NamedArrays statistics = {
      {"s", floats({2, 9})}, {"b", floats({10, 20})}, {"m", floats({1, 2})}, {"v", floats({3, 8})}};
  const Snippet inference{15, "y = BatchNormalization<epsilon=1.0, momentum=0.5>(x, s, b, m, v)", inputs, statistics};
  EXPECT_TRUE(gives(inference, floats({1, 2, 2}, {9, 10, 20, 23})));
  EXPECT_EQ(inference.graph().constants.size(), 2);
  const char* const training =
      "y, p, q = BatchNormalization<training_mode=1, epsilon=0.0, momentum=0.5>(x, s, b, m, v)";
  const std::vector<Array> measured = Snippet{15, training, inputs, statistics}.outputs("y p q");
  EXPECT_TRUE(is_close(measured[0], floats({1, 2, 2}, {8, 12, 11, 29})));
  EXPECT_TRUE(is_close(measured[1], floats({0.75, 2.25})));
  EXPECT_TRUE(is_close(measured[2], floats({1.625, 4.125})));
  EXPECT_TRUE(is_refused({9, "y, a, c, d, e = BatchNormalization(x, s, b, m, v)", inputs, statistics}, "training"));
  EXPECT_TRUE(
      is_refused({15, "y = BatchNormalization(x, x, b, m, v)", inputs, statistics}, "does not match the channels"));
}

TEST(BatchNormalization, HasStatisticsForEachPixelInOpset7) {
  const NamedArrays inputs = {{"x", floats({1, 1, 2}, {3, 10})}, {"p", floats({1, 2}, {1, 4})}};
  EXPECT_TRUE(
      gives({7, "y = BatchNormalization<spatial=0, epsilon=0.0>(x, p, p, p, p)", inputs}, floats({1, 1, 2}, {3, 16})));
}

TEST(Normalization, KeepsThePrecisionOfFloat64) {
  const NamedArrays inputs = {{"x", array_of(float64, {2}, {1e8, 1e8 + 1})}, {"s", array_of(float64, {2}, {1, 1})}};
  EXPECT_TRUE(gives({17, "y = LayerNormalization<epsilon=0.0>(x, s)", inputs}, array_of(float64, {2}, {-1, 1})));
}

TEST(Normalization, StandardizesTheRightBlocks) {
  const NamedArrays inputs = {{"x", floats({1, 2, 2}, {1, 3, 10, 20})}, {"s", floats({2, 3})}, {"b", floats({10, 20})}};
  EXPECT_TRUE(
      gives({17, "y = InstanceNormalization<epsilon=0.0>(x, s, b)", inputs}, floats({1, 2, 2}, {8, 12, 17, 23})));
  const std::vector<Array> layer =
      Snippet{17, "y, m, i = LayerNormalization<epsilon=0.0>(x, s, b)", inputs}.outputs("y m i");
  EXPECT_TRUE(is_close(layer[0], floats({1, 2, 2}, {8, 23, 8, 23})));
  EXPECT_TRUE(is_close(layer[1], floats({1, 2, 1}, {2, 15})));
  EXPECT_TRUE(is_close(layer[2], floats({1, 2, 1}, {1, 0.2})));
}

TEST(GroupNormalization, ScalesByChannelSinceOpset21) {
  const NamedArrays inputs = {
      {"x", floats({1, 4}, {1, 3, 10, 20})}, {"two", floats({2, 3})}, {"four", floats({1, 2, 3, 4})}};
  const std::string node = "y = GroupNormalization<num_groups=2, epsilon=0.0>";
  EXPECT_TRUE(gives({18, node + "(x, two, two)", inputs}, floats({1, 4}, {0, 4, 0, 6})));
  EXPECT_TRUE(gives({21, node + "(x, four, four)", inputs}, floats({1, 4}, {0, 4, 0, 8})));
  EXPECT_TRUE(is_refused({21, node + "(x, two, two)", inputs}, "does not match the channels"));
}

TEST(LocalResponseNormalization, AnEvenWindowLeansForward) {
  EXPECT_TRUE(gives({13, "y = LRN<size=2, alpha=2.0, beta=0.5, bias=0.0>(x)", {{"x", floats({1, 3, 1}, {3, 4, 3})}}},
                    floats({1, 3, 1}, {0.6, 0.8, 1})));
}

}  // namespace
}  // namespace kiln::test
