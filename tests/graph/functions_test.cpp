// A model's own functions, and the limits on what a model may ask of the compiler.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <onnx/onnx_pb.h>

#include "graph/limits.h"
#include "graph/onnx/import.h"
#include "tests/support/arrays.h"
#include "tests/support/reference_run.h"

namespace kiln::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

/// Adds `own.NAME`, whose inputs, outputs and nodes are those of `graph`.
onnx::FunctionProto& add_function(onnx::ModelProto& model, const std::string& name, const std::string& graph,
                                  int64_t opset = 13) {
  const onnx::ModelProto body = parse_model(opset, graph);
  onnx::FunctionProto& function = *model.add_functions();
  function.set_domain("own");
  function.set_name(name);
  for (const auto& input : body.graph().input()) function.add_input(input.name());
  for (const auto& output : body.graph().output()) function.add_output(output.name());
  *function.mutable_node() = body.graph().node();
  *function.mutable_opset_import() = body.opset_import();
  return function;
}

Array result_of(const onnx::ModelProto& model, const Array& x) {
  return evaluate_graph(import_onnx(ModelFile(model).path(), {}), {x})[0];
}

std::string error_of(const onnx::ModelProto& model) {
  return input_error_of([&] { import_onnx(ModelFile(model).path(), {}); });
}

onnx::ModelProto model_of(const std::string& nodes) {
  return parse_model(13, "(float[2] x) => (float y) <float low = {1}> {" + nodes + "}");
}

TEST(Functions, NestAndMayLackAnInput) {
  onnx::ModelProto model = model_of("a = own.Outer(x)  b = own.Outer(x, low)  y = Add(a, b)");
  add_function(model, "Outer", "(float a, float b) => (float y) { x = Neg(a)  y = own.Inner(x, b) }");
  add_function(model, "Inner", "(float x, float low) => (float y) { y = Clip(x, low) }");
  EXPECT_TRUE(is_close(result_of(model, floats({3, -4})), floats({-2, 8})));
}

TEST(Functions, PassAttributesOnOrUseTheirDefaults) {
  onnx::ModelProto model = model_of("a = own.Leak<slope=0.5>(x)  y = own.Leak(a)");
  onnx::FunctionProto& function = add_function(model, "Leak", "(float x) => (float y) { y = LeakyRelu<alpha=9.0>(x) }");
  onnx::AttributeProto& alpha = *function.mutable_node(0)->mutable_attribute(0);
  onnx::AttributeProto slope = alpha;
  alpha.set_ref_attr_name("slope");
  EXPECT_THAT(error_of(model), HasSubstr("the function has no attribute 'slope'"));

  function.add_attribute("slope");
  EXPECT_TRUE(is_close(result_of(model, floats({1, -200})), floats({1, -1})));
  slope.set_name("slope");
  function.mutable_unknown_fields()->AddLengthDelimited(11, slope.SerializeAsString());
  EXPECT_TRUE(is_close(result_of(model, floats({1, -200})), floats({1, -900})));
}

TEST(Functions, HaveTheirOwnOpsetsAndNameTheNodeAtFault) {
  onnx::ModelProto model = model_of("y = own.Old(x)");
  add_function(model, "Old", "(float x) => (float z) { z = Softmax(x) }", 11);
  EXPECT_THAT(error_of(model),
              AllOf(HasSubstr("node 'y' (own.Old"), HasSubstr("node 'z' (Softmax, opset 11): axis 1")));
}

TEST(Limits, StopRecursionAndCallsThatMultiply) {
  onnx::ModelProto endless = model_of("y = own.F(x)");
  add_function(endless, "F", "(float x) => (float y) { y = own.F(x) }");
  EXPECT_THAT(error_of(endless), HasSubstr("calls itself"));

  onnx::ModelProto doubling = model_of("y = own.F0(x)");
  for (int level = 0; level < 20; ++level) {
    add_function(doubling, fmt::format("F{}", level),
                 fmt::format("(float x) => (float y) {{ a = own.F{0}(x)  y = own.F{0}(a) }}", level + 1));
  }
  EXPECT_THAT(error_of(doubling), HasSubstr("more than 100000 nodes"));
}

TEST(Limits, StopAFileOfEmptyTensorsBeforeItIsParsed) {
  std::string graph;
  for (int64_t node = 0; node <= most_file_entries; ++node) graph.append("\x2a\0", 2);
  onnx::ModelProto model;
  model.mutable_unknown_fields()->AddLengthDelimited(onnx::ModelProto::kGraphFieldNumber, graph);
  EXPECT_THAT(error_of(model), HasSubstr("nodes, attributes and names"));
}

TEST(Limits, CountInputsLoopsAndMemory) {
  onnx::ModelProto wide = model_of("y = Sum(x)");
  for (int64_t k = 0; k < most_node_inputs; ++k) wide.mutable_graph()->mutable_node(0)->add_input("x");
  EXPECT_THAT(error_of(wide), HasSubstr("inputs on one node"));

  std::string loops = "y = Neg(x)";
  for (int64_t k = 0; k <= deepest_loops; ++k)
    loops = fmt::format("y = Loop(n, , x) <body = b (int64 i, bool c, float x) => (bool c, float y) {{ {} }}>", loops);
  EXPECT_THAT(error_of(model_of(loops)), HasSubstr("loops inside each other"));

  EXPECT_THAT(error_of(parse_model(13, "(float[100000,100000] x) => (float y) { y = Shape(x) }")), HasSubstr("32 GiB"));
}

TEST(Limits, StopAListThatIsFarLongerThanAShape) {
  EXPECT_THAT(error_of(parse_model(13, "(int64[1048575] x) => (float y) { y = ConstantOfShape(x) }")),
              HasSubstr("the limit for a list is 4096"));
}

TEST(Limits, LeaveLongFoldingToKernels) {
  const Snippet snippet{
      13, "a = Expand(one, size)  y = MatMul(a, a)", {}, {{"one", floats({1})}, {"size", integers({400, 400})}}};
  EXPECT_EQ(snippet.graph().nodes.size(), 2);
}

TEST(Limits, LeaveHugeConstantsToKernels) {
  const Snippet snippet{13,
                        "big = Expand(row, size)  y = ReduceMax(big)",
                        {},
                        {{"row", floats({1, 2})}, {"size", integers({1 << 26, 2})}}};
  for (const auto& [value, elements] : snippet.graph().constants) EXPECT_LE(elements.size(), 2);
  EXPECT_GE(snippet.graph().nodes.size(), 3);
}

}  // namespace
}  // namespace kiln::test
