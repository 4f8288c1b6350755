#include "graph/onnx/import.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/arrays.h"
#include "tests/support/reference_run.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;

std::string error_of(const std::string& graph, const ImportOptions& options = {}) {
  const ModelFile file(13, graph);
  return input_error_of([&] { import_onnx(file.path(), options); });
}

TEST(Import, SortsNodesAndSkipsThoseThatNoOutputNeeds) {
  const ModelFile file(13, "(float[2] x) => (float y) { y = Add(a, a)  dead = Mystery(nothing)  a = Neg(x) }");
  EXPECT_TRUE(is_close(evaluate_graph(import_onnx(file.path(), {}), {floats({1, 2})})[0], floats({-2, -4})));
}

TEST(Import, FoldsShapeArithmetic) {
  const ModelFile file(13, R"((float[2,3,4] x) => (float y) <int64[1] first = {0}, int64[1] rest = {-1}>
      { s = Shape(x)  n = Gather(s, first)  t = Concat<axis=0>(n, rest)  y = Reshape(x, t) })");
  const Graph graph = import_onnx(file.path(), {});
  EXPECT_EQ(graph.nodes.size(), 2);
  EXPECT_TRUE(graph.constants.empty());
  EXPECT_EQ(graph.outputs[0].value.capacity(), (Extents{2, 12}));
}

TEST(Import, AnOutputMayBeAnInputAConstantOrRepeated) {
  const ModelFile file(13, "(float[2] x) => (float x, float w, float x) { unused = Neg(x) }", {{"w", floats({7})}});
  const std::vector<Array> outputs = evaluate_graph(import_onnx(file.path(), {}), {floats({1, 2})});
  ASSERT_EQ(outputs.size(), 3);
  EXPECT_TRUE(is_close(outputs[1], floats({7})));
  EXPECT_TRUE(is_close(outputs[2], floats({1, 2})));
}

TEST(Import, TakesALongChainInReverseOrder) {
  constexpr int length = 20000;
  std::string nodes;
  for (int i = length; i > 0; --i) nodes += fmt::format("v{} = Identity(v{}) ", i, i - 1);
  const ModelFile file(13, fmt::format("(float[2] v0) => (float v{}) {{ {} }}", length, nodes));
  EXPECT_EQ(import_onnx(file.path(), {}).nodes.size(), 1);
}

TEST(Import, AnErrorNamesTheFileTheNodeAndARemedy) {
  const ModelFile file(13, "(float[2] x) => (float y) { y = Softmax<axis=4>(x) }");
  EXPECT_THAT(
      input_error_of([&] { import_onnx(file.path(), {}); }),
      testing::StartsWith(file.path().string() +
                          ": node 'y' (Softmax, opset 13): axis 4 does not exist in a tensor of rank 1\n  check"));
}

TEST(Import, ListsAllUnsupportedOperators) {
  const std::string error = error_of("(float[N] x) => (float y) { a = Foo(x)  b = Foo(a)  y = com.acme.Relu(b) }");
  EXPECT_THAT(error, HasSubstr("2 operators are not supported"));
  EXPECT_THAT(error, HasSubstr("Foo (2 nodes, such as 'a')"));
  EXPECT_THAT(error, HasSubstr("com.acme.Relu (1 node, 'y')"));
}

TEST(Import, RefusesBrokenGraphs) {
  EXPECT_THAT(error_of("(float[2] x) => (float y) { y = Add(x, a)  a = Neg(y) }"), HasSubstr("part of a cycle"));
  EXPECT_THAT(error_of("(float[2] x) => (float y) { y = Neg(z) }"), HasSubstr("reads 'z', which nothing defines"));
  EXPECT_THAT(error_of("(float[2] x) => (float y) { z = Neg(x) }"), HasSubstr("nothing defines the output 'y'"));
  EXPECT_THAT(error_of("(float[2] x) => (float y) { y = Neg(x)  y = Abs(x) }"), HasSubstr("'y' is defined twice"));
  EXPECT_THAT(error_of("(string[2] x) => (float y) { y = Neg(x) }"), HasSubstr("input 'x': the element type string"));
}

TEST(Inputs, ThoseWithAnInitializerAreConstants) {
  const ModelFile file(13, "(float[1] w, uint8[N,3] x) => (float y) { y = Neg(w) }", {{"w", floats({7})}});
  const std::vector<DeclaredInput> inputs = declared_inputs(file.path());
  ASSERT_EQ(inputs.size(), 1);
  EXPECT_EQ(inputs[0].name, "x");
  EXPECT_EQ(inputs[0].type, uint8);
  EXPECT_EQ(inputs[0].shape, (Extents{-1, 3}));
  EXPECT_EQ(import_onnx(file.path(), {.shapes = {{"x", {2, 3}}}}).inputs.size(), 1);
}

constexpr const char* two_inputs = "(float[N,3] a, float[N,1] b) => (float y) { y = Sub(a, b) }";

TEST(Inputs, AnOpenDimensionSuggestsAShape) {
  const std::string error = error_of("(float[batch,3,height,width] images) => (float y) { y = Neg(images) }");
  EXPECT_THAT(error, HasSubstr("input 'images' has an open dimension 'height'"));
  EXPECT_THAT(error, HasSubstr("--shape images:1x3x640x640"));
  EXPECT_THAT(error_of("(float[] x) => (float y) { y = Neg(x) }"), HasSubstr("input 'x' has no declared shape"));
}

TEST(Inputs, AnOpenBatchIsOneWithANote) {
  std::vector<std::string> notes;
  const Graph graph =
      import_onnx(ModelFile(13, two_inputs).path(), {.note = [&](const std::string& note) { notes.push_back(note); }});
  EXPECT_EQ(graph.inputs[1].value.capacity(), (Extents{1, 1}));
  EXPECT_THAT(notes, testing::ElementsAre(HasSubstr("'a' is float32[N,3], so its batch is taken as 1")));
  EXPECT_THAT(error_of("(float[N] x) => (float y) { y = Neg(x) }"), HasSubstr("open dimension 'N'"));
  EXPECT_EQ(error_of("(float[N] t, float[N,1] x) => (float y) { y = Add(x, t) }"), "");
  EXPECT_THAT(error_of("(float[time,batch,4] x) => (float y) { y = Neg(x) }"), HasSubstr("--shape x:640x1x4"));
  EXPECT_THAT(error_of("(float[N,H,W,3] x) => (float y) { y = Neg(x) }"), HasSubstr("--shape x:1x640x640x3"));
}

TEST(Inputs, ShareNamedDimensions) {
  const ModelFile file(13, two_inputs);
  EXPECT_EQ(import_onnx(file.path(), {.shapes = {{"b", {5, 1}}}}).inputs[0].value.capacity(), (Extents{5, 3}));
  EXPECT_THAT(error_of(two_inputs, {.shapes = {{"a", {4, 3}}, {"b", {5, 1}}}}),
              HasSubstr("'N' is 4 in input 'a', but 5 in input 'b'"));
}

TEST(Inputs, UnnamedSamplesFillWhatIsLeft) {
  const ModelFile file(13, two_inputs);
  const GivenInput unnamed{"", counting({2, 1})};
  EXPECT_EQ(import_onnx(file.path(), {.samples = {unnamed, {"a", counting({2, 3})}}}).inputs.size(), 2);
  const Graph graph = import_onnx(file.path(), {.constants = {{"a", counting({2, 3})}}, .samples = {unnamed}});
  EXPECT_TRUE(is_close(evaluate_graph(graph, {unnamed.value})[0], floats({2, 3}, {0, 1, 2, 2, 3, 4})));
}

TEST(Inputs, OptionsMustAgreeWithTheModelAndEachOther) {
  const Array a = counting({2, 3});
  const std::vector<std::pair<ImportOptions, std::string>> cases = {
      {{.shapes = {{"c", {1}}}}, "--shape names 'c', which is not an input\n  the model takes 'a' (float32[N,3]), 'b'"},
      {{.constants = {{"c", a}}}, "--const names 'c'"},
      {{.samples = {{"c", a}}}, "--input names 'c'"},
      {{.shapes = {{"a", {2, 4}}}}, "input 'a' is float32[N,3], but --shape gives [2,4]"},
      {{.shapes = {{"a", {2}}}}, "--shape gives [2]"},
      {{.shapes = {{"a", {-2, 3}}}}, "negative dimension"},
      {{.shapes = {{"a", {int64_t{1} << 62, 3}}}}, "too large"},
      {{.samples = {{"a", Array(int64, {2, 3})}}}, "--input gives int64"},
      {{.shapes = {{"a", {1, 3}}}, .samples = {{"a", a}}}, "[1,3] by --shape, but --input gives [2,3]"},
      {{.constants = {{"a", a}}, .samples = {{"a", a}}}, "given twice"},
      {{.samples = {{"", a}, {"", counting({2, 1})}, {"", a}}}, "too many inputs"},
  };
  for (const auto& [options, words] : cases) EXPECT_THAT(error_of(two_inputs, options), HasSubstr(words));
}

constexpr const char* run_time_shape = "(float[6] x, int64[2] s) => (float y) { t = Abs(s)  y = Reshape(x, t) }";

TEST(Inputs, OnlySamplesThatDecideAShapeBecomeConstants) {
  const ModelFile file(13, run_time_shape);
  const Graph graph = import_onnx(file.path(), {.samples = {{"", Array(float32, {6})}, {"", integers({-2, 3})}}});
  EXPECT_TRUE(is_close(evaluate_graph(graph, {counting({6}), integers({-2, 3})})[0], counting({2, 3})));
}

TEST(Inputs, WithoutASampleOnlyWhatMustBeKnownNeedsConst) {
  EXPECT_EQ(error_of(run_time_shape), "");
  EXPECT_THAT(error_of("(float[2,3] x, int64[1] s) => (float y) { y = ReduceSum(x, s) }"),
              HasSubstr("fix it with --const s=FILE"));
  const ModelFile file(13, run_time_shape);
  EXPECT_EQ(import_onnx(file.path(), {.constants = {{"s", integers({3, 2})}}}).inputs.size(), 1);
}

}  // namespace
}  // namespace kiln::test
