#include <fmt/format.h>
#include <gmock/gmock.h>

#include "graph/onnx/import.h"
#include "ops/extents.h"
#include "tests/support/arrays.h"
#include "tests/support/reference_run.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;

/// `nodes` follow those that put the positive ones of 1000 scores in `kept`, and their count in the list `n`.
Graph after_filter(const std::string& nodes) {
  const ModelFile file(13,
                       R"((float[1000] scores) => (float y) {
                            mask = Greater(scores, nothing)  found = NonZero(mask)  tuples = Transpose(found)
                            kept = GatherND(scores, tuples)  n = Shape(kept) )" +
                           nodes + "}",
                       {{"nothing", floats({0})},
                        {"zero", integers({0})},
                        {"rest", integers({-1})},
                        {"four", integers({4})},
                        {"most", integers({300})}});
  return import_onnx(file.path(), {});
}

TEST(SymbolicShapes, ArithmeticOnShapesMakesNoNodesAndKeepsExtentsTheSame) {
  const Graph plain = after_filter("y = Identity(kept)");
  const Graph graph = after_filter(R"(narrow = Cast<to=6>(n)  twice = Add(narrow, narrow)  wide = Cast<to=7>(twice)
                                      again = Sub(wide, n)  open = Equal(again, rest)  s = Where(open, four, again)
                                      a = Expand(kept, s)  b = Reshape(a, s)  y = Slice(b, zero, s))");
  EXPECT_EQ(graph.nodes.size(), plain.nodes.size());
  EXPECT_TRUE(graph.checks.empty());
}

TEST(SymbolicShapes, CapacitiesAreTight) {
  const auto capacity = [](const std::string& nodes) { return after_filter(nodes).outputs[0].value.capacity(); };
  EXPECT_EQ(capacity("both = Concat<axis=0>(most, n)  k = ReduceMin(both)  y = ConstantOfShape(k)"), Extents{300});
  EXPECT_EQ(capacity("y = Slice(kept, zero, most)"), Extents{300});
  EXPECT_EQ(capacity("y = Slice(kept, four, n)"), Extents{996});
  EXPECT_EQ(capacity("y = Slice(kept, rest, n)"), Extents{1});
  EXPECT_EQ(capacity("t = Tile(kept, four)  s = Concat<axis=0>(n, rest)  y = Reshape(t, s)"), (Extents{1000, 4}));
}

TEST(SymbolicShapes, DimensionsStaySmallInALongChain) {
  constexpr int length = 100;
  std::string nodes = "v0 = Identity(kept)";
  for (int k = 0; k < length; ++k) nodes += fmt::format(" v{} = Slice(v{}, four, rest)", k + 1, k);
  const Graph graph = after_filter(nodes + fmt::format(" y = Identity(v{})", length));
  EXPECT_LT(parts(graph.outputs[0].value.shape()).size(), length);
  const Array y = evaluate_graph(graph, {counting({1000})})[0];
  ASSERT_EQ(y.size(), 999 - 5 * length);
  EXPECT_EQ(y.reals()[0], 1 + 4 * length);
}

TEST(SymbolicShapes, IndicesThatCannotBeOutOfRangeNeedNoCheck) {
  EXPECT_TRUE(after_filter(R"(both = Concat<axis=0>(most, n)  k = ReduceMin(both)  v, order = TopK(kept, k)
                              positions = Gather(tuples, order)  y = Gather(scores, positions))")
                  .checks.empty());
  EXPECT_TRUE(after_filter("y = ScatterND(scores, tuples, kept)").checks.empty());
  EXPECT_EQ(after_filter("y = Gather(kept, tuples)").checks.size(), 1);
}

TEST(SymbolicShapes, ASizeFromDataHasNoBoundButALimit) {
  const ModelFile file(13, "(int64[3] s) => (float y) { y = ConstantOfShape(s) }");
  const Graph graph = import_onnx(file.path(), {});
  EXPECT_EQ(graph.outputs[0].value.capacity(), Extents(3, unbounded_capacity));
  EXPECT_EQ(evaluate_graph(graph, {integers({2, 1, 3})})[0].shape(), (Extents{2, 1, 3}));
  const auto error = [&](const Extents& s) { return input_error_of([&] { evaluate_graph(graph, {integers(s)}); }); };
  EXPECT_THAT(error({2, -1, 3}), HasSubstr("node 'y' (ConstantOfShape): the shape [?,?,?] has a negative dimension"));
  EXPECT_THAT(error({0, unbounded_capacity + 1, 3}), HasSubstr("beyond the limit"));
}

TEST(SymbolicShapes, ASettingIsFrozenOnlyIfAnOperatorNeedsAFixedDimension) {
  const NamedArrays inputs = {{"x", counting({1, 1, 4})}, {"from", integers({0, 0, 1})}, {"to", integers({1, 1, 4})}};
  EXPECT_FALSE(Snippet(13, "y = Slice(x, from, to)", inputs).graph().outputs[0].value.has_fixed_shape());
  const Snippet pooled{13, "a = Slice(x, from, to)  y = MaxPool<kernel_shape=[2]>(a)", inputs};
  EXPECT_TRUE(is_close(pooled.y(), floats({1, 1, 2}, {2, 3})));
}

TEST(Provable, SeesThroughChoicesButClaimsNothingFalse) {
  const Expr n = run_time_extent("n", 1000);
  const Expr m = run_time_extent("m", 1000);
  EXPECT_TRUE(is_provable(min(n, 300) + min(m, 300) <= n + m));
  EXPECT_TRUE(is_provable(select(m < 5, 0, min(n, m)) <= n));
  EXPECT_FALSE(is_provable(max(n, 1) <= n));
  EXPECT_FALSE(is_provable(min(n, m) < n));
  EXPECT_EQ(exact_quotient({n, 21, m * 4}, {m * n * 3}), Expr(28));
  EXPECT_EQ(exact_quotient({n, 4}, {m}), std::nullopt);
}

constexpr const char* nested_branches = R"((float[2] x, bool c, bool d) => (float y) {
  y = If<then_branch = a () => (float r) { r = If<then_branch = a () => (float q) { q = Neg(later) },
                                                  else_branch = b () => (float q) { q = Abs(x) }>(d) },
         else_branch = b () => (float r) { r = Identity(later) }>(c)
  later = Add(x, x) })";

TEST(If, BranchesSeeTheNamesAroundThem) {
  const Graph graph = import_onnx(ModelFile(13, nested_branches).path(), {});
  const auto y = [&](double c, double d) {
    return evaluate_graph(graph, {floats({-1, 2}), array_of(boolean, {}, {c}), array_of(boolean, {}, {d})})[0];
  };
  EXPECT_TRUE(is_close(y(1, 1), floats({2, -4})));
  EXPECT_TRUE(is_close(y(1, 0), floats({1, 2})));
  EXPECT_TRUE(is_close(y(0, 1), floats({-2, 4})));
}

TEST(If, OnlyAKnownConditionAllowsBranchesOfDifferentRank) {
  const ModelFile file(13, R"((float[1,2] x, bool c) => (float y) {
      y = If<then_branch = a () => (float r) { r = Squeeze(x) }, else_branch = b () => (float r) { r = Neg(x) }>(c) })");
  const Graph graph = import_onnx(file.path(), {.constants = {{"c", array_of(boolean, {}, {1})}}});
  EXPECT_EQ(graph.outputs[0].value.capacity(), Extents{2});
  EXPECT_THAT(input_error_of([&] { import_onnx(file.path(), {}); }), HasSubstr("fix it with --const c=FILE"));
  EXPECT_THAT(input_error_of([] {
                after_filter(R"(c = Less(n, four)  y = If<then_branch = a () => (float r) { r = Neg(kept) },
                                              else_branch = b () => (float r) { r = Unsqueeze(kept, zero) }>(c))");
              }),
              HasSubstr("one branch gives float32[0..1000] and the other float32[1,0..1000]"));
}

TEST(Outputs, CutTheGraphAndSuggestNames) {
  const ModelFile file(13, "(float[2] x) => (float y) { doubled = Add(x, x)  negated = Neg(x)  y = Mystery(doubled) }");
  const Graph graph = import_onnx(file.path(), {.outputs = {"negated", "doubled"}});
  EXPECT_EQ(graph.outputs[0].name, "negated");
  EXPECT_TRUE(is_close(evaluate_graph(graph, {floats({1, 2})})[1], floats({2, 4})));
  EXPECT_THAT(input_error_of([&] { import_onnx(file.path(), {.outputs = {"negate"}}); }),
              HasSubstr("the most similar are 'negated'"));
}

}  // namespace
}  // namespace kiln::test
