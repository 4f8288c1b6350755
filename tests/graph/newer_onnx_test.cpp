// What ONNX gained after the oldest schema that Kiln builds with.
#include <onnx/onnx_pb.h>

#include "graph/onnx/import.h"
#include "graph/onnx/newer_fields.h"
#include "tests/ops/operator_test.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(NewerFields, AreReadWhetherOrNotTheSchemaHasThem) {
  onnx::NodeProto node;
  node.set_domain("known");
  node.add_attribute()->set_name("alpha");
  node.mutable_unknown_fields()->AddLengthDelimited(99, "unknown");
  EXPECT_THAT(field_values(node, onnx::NodeProto::kDomainFieldNumber), ElementsAre("known"));
  EXPECT_THAT(field_values(node, onnx::NodeProto::kAttributeFieldNumber),
              ElementsAre(node.attribute(0).SerializeAsString()));
  EXPECT_THAT(field_values(node, onnx::NodeProto::kNameFieldNumber), ElementsAre());
  EXPECT_THAT(field_values(node, 99), ElementsAre("unknown"));
}

constexpr int uint4 = 21;
constexpr int int4 = 22;

/// `w` has the nibbles 7, 8 and 15, and `z` has 1.
Array with_four_bits(int type, const std::string& nodes, bool is_raw = true) {
  onnx::ModelProto model = parse_model(21, "(float[3] x) => (float y) <float s = {2}> {" + nodes + "}");
  onnx::TensorProto& weights = *model.mutable_graph()->add_initializer();
  weights.set_name("w");
  weights.set_data_type(type);
  weights.add_dims(3);
  if (is_raw) weights.set_raw_data("\x87\x0f");
  if (!is_raw) weights.add_int32_data(0x87);
  if (!is_raw) weights.add_int32_data(0x0f);
  onnx::TensorProto& zero = *model.mutable_graph()->add_initializer();
  zero.set_name("z");
  zero.set_data_type(type);
  zero.add_int32_data(1);
  return evaluate_graph(import_onnx(ModelFile(model).path(), {}), {floats({-100, 4, 100})})[0];
}

TEST(FourBits, AreUnpackedAndDequantised) {
  EXPECT_TRUE(is_close(with_four_bits(int4, "y = DequantizeLinear(w, s, z)"), floats({12, -18, -4})));
  EXPECT_TRUE(is_close(with_four_bits(uint4, "t = Transpose(w)  y = Cast<to=1>(t)", false), floats({7, 8, 15})));
}

TEST(FourBits, SaturateAsFourBitsDo) {
  const std::string nodes = "k = Identity(z)  q = QuantizeLinear(x, s, k)  y = DequantizeLinear(q, s, z)";
  EXPECT_TRUE(is_close(with_four_bits(int4, nodes), floats({-18, 4, 12})));
  EXPECT_TRUE(is_close(with_four_bits(uint4, nodes), floats({-2, 4, 28})));
}

TEST(FourBits, AreRefusedWhereBytesWouldDiffer) {
  for (const char* nodes : {"y = CastLike(x, w)", "y = QuantizeLinear(x, s, z)"})
    EXPECT_THAT(input_error_of([&] { with_four_bits(int4, nodes); }), HasSubstr("4-bit elements")) << nodes;
}

}  // namespace
}  // namespace kiln::test
