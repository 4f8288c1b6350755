// Operators that are defined from simpler ones, or from positions alone.
#include <fmt/format.h>

#include <cmath>

#include "graph/onnx/sequences.h"
#include "tests/ops/operator_test.h"

namespace kiln::test {
namespace {

Snippet einsum(const std::string& equation, const std::vector<Array>& operands) {
  Snippet snippet{12};
  std::string names;
  for (const Array& operand : operands) {
    snippet.inputs.emplace_back(fmt::format("x{}", snippet.inputs.size()), operand);
    names += (names.empty() ? "" : ", ") + snippet.inputs.back().first;
  }
  snippet.nodes = fmt::format(R"(y = Einsum<equation="{}">({}))", equation, names);
  return snippet;
}

TEST(Einsum, RearrangesAndSumsOneOperand) {
  const Array square = counting({2, 2});
  EXPECT_TRUE(gives(einsum("ji", {square}), floats({2, 2}, {0, 2, 1, 3})));
  EXPECT_TRUE(gives(einsum("ii", {square}), floats({}, {3})));
  EXPECT_TRUE(gives(einsum("...ii -> ...i", {counting({2, 2, 2})}), floats({2, 2}, {0, 3, 4, 7})));
  EXPECT_TRUE(gives(einsum("ij->j", {square}), floats({2, 4})));
}

TEST(Einsum, ContractsAndBroadcastsSeveral) {
  const Array square = counting({2, 2});
  EXPECT_TRUE(gives(einsum("ij,kj", {square, square}), floats({2, 2}, {1, 3, 3, 13})));
  EXPECT_TRUE(gives(einsum("i,ij,j->", {floats({1, 2}), square, floats({3, 4})}), floats({}, {40})));
  EXPECT_TRUE(gives(einsum("...i,...i", {counting({2, 1, 2}), square}), floats({2, 2}, {1, 3, 3, 13})));
  EXPECT_TRUE(gives(einsum("ij,k->ki", {square, floats({1, 10})}), floats({2, 2}, {1, 5, 10, 50})));
  EXPECT_TRUE(gives(einsum("ij,jk", {Array(float32, {1, 0}), Array(float32, {0, 2})}), floats({1, 2}, {0, 0})));
}

TEST(Einsum, RefusesABadEquation) {
  const Array square = counting({2, 2});
  EXPECT_TRUE(is_refused(einsum("ijk", {square}), "does not fit"));
  EXPECT_TRUE(is_refused(einsum("ij->k", {square}), "appear in the operands"));
  EXPECT_TRUE(is_refused(einsum("ij,jk", {square}), "does not have 1 operands"));
  EXPECT_TRUE(is_refused(einsum("i.j", {square}), "other than letters"));
  EXPECT_TRUE(is_refused(einsum("ij,j", {square, counting({3})}), "do not broadcast"));
}

/// With keys of zero, each query gives the mean of the values that it sees: 0, 1 and 2, or with a past, 8 before them.
Snippet attention(const std::string& call) {
  return {24,
          "y = Attention" + call,
          {{"q", Array(float32, {1, 2, 2, 1})},
           {"k", Array(float32, {1, 1, 3, 1})},
           {"v", counting({1, 1, 3, 1})},
           {"mask", array_of(boolean, {2, 2}, {0, 1, 1, 1})},
           {"past_k", Array(float32, {1, 1, 1, 1})},
           {"past_v", floats({1, 1, 1, 1}, {8})},
           {"length", integers({2})},
           {"whole", integers({3})}}};
}

TEST(Attention, MasksInEachWayAndSharesHeads) {
  const auto both_heads = [](double first, double second) {
    return floats({1, 2, 2, 1}, {first, second, first, second});
  };
  EXPECT_TRUE(gives(attention("(q, k, v)"), both_heads(1, 1)));
  EXPECT_TRUE(gives(attention("<is_causal=1>(q, k, v)"), both_heads(0, 0.5)));
  EXPECT_TRUE(gives(attention("(q, k, v, mask)"), both_heads(1, 0.5)));
  EXPECT_TRUE(gives(attention("<is_causal=1>(q, k, v, , past_k, past_v)"), both_heads(4, 3)));
  EXPECT_TRUE(gives(attention("(q, k, v, , , , length)"), both_heads(0.5, 0.5)));
  EXPECT_TRUE(gives(attention("<is_causal=1>(q, k, v, , , , whole)"), both_heads(0.5, 1)));
  EXPECT_TRUE(gives(attention("<is_causal=1, softmax_precision=16>(q, k, v, mask)"), both_heads(0, 0.5)));
}

TEST(Attention, ScalesCapsAndSplitsHeads) {
  const Snippet snippet{23,
                        "y, k, v, s = Attention<q_num_heads=2, kv_num_heads=2, scale=0.5, softcap=2.0, "
                        "qk_matmul_output_mode=1>(x, x, x)",
                        {{"x", floats({1, 1, 2}, {2, 4})}}};
  const std::vector<Array> outputs = snippet.outputs("y s");
  EXPECT_TRUE(is_close(outputs[0], floats({1, 1, 2}, {2, 4})));
  EXPECT_TRUE(is_close(outputs[1], floats({1, 2, 1, 1}, {2 * std::tanh(1.0), 2 * std::tanh(4.0)})));
}

TEST(LinearAttention, DecaysAndCorrectsItsMemory) {
  const NamedArrays inputs = {{"x", floats({1, 2, 1}, {1, 2})},
                              {"g", floats({1, 2, 1}, {0, std::log(0.5)})},
                              {"b", floats({1, 2, 1}, {1, 0.25})}};
  const auto rule = [&](const char* name, const char* gates) {
    const char* const heads = "q_num_heads=1, kv_num_heads=1";
    return Snippet{27, fmt::format(R"(y = LinearAttention<{}, update_rule="{}">(x, x, x{}))", heads, name, gates),
                   inputs};
  };
  EXPECT_TRUE(gives(rule("linear", ""), floats({1, 2, 1}, {1, 10})));
  EXPECT_TRUE(gives(rule("gated_delta", ", , g, b"), floats({1, 2, 1}, {1, 2})));
  EXPECT_TRUE(is_refused(rule("linear", ", , g"), "unexpected input 4"));
}

TEST(RotaryEmbedding, TurnsPairsOfHalvesOrOfNeighbours) {
  const NamedArrays inputs = {{"x", floats({1, 1, 1, 6}, {1, 2, 3, 4, 5, 6})},
                              {"c", floats({2, 2}, {1, 1, 0, 1})},
                              {"s", floats({2, 2}, {0, 0, 1, 0})},
                              {"p", Array::of_integers({1, 1}, {1})}};
  EXPECT_TRUE(gives({23, "y = RotaryEmbedding<rotary_embedding_dim=4>(x, c, s, p)", inputs},
                    floats({1, 1, 1, 6}, {-3, 2, 1, 4, 5, 6})));
  EXPECT_TRUE(gives({23, "y = RotaryEmbedding<rotary_embedding_dim=4, interleaved=1>(x, c, s, p)", inputs},
                    floats({1, 1, 1, 6}, {-2, 1, 3, 4, 5, 6})));
}

TEST(Caches, KeepTheLatestPositions) {
  const std::vector<Array> convolved = Snippet{
      27,
      "y, state = CausalConvWithState(x, w, , past)",
      {{"x", floats({1, 1, 2}, {1, 2})},
       {"w", floats({1, 1, 2}, {10, 1})},
       {"past", floats({1, 1, 1}, {7})}}}.outputs("y state");
  EXPECT_TRUE(is_close(convolved[0], floats({1, 1, 2}, {71, 12})));
  EXPECT_TRUE(is_close(convolved[1], floats({1, 1, 1}, {2})));

  const NamedArrays inputs = {{"cache", counting({1, 3})}, {"new", floats({1, 2}, {8, 9})}, {"at", integers({2})}};
  EXPECT_TRUE(
      gives({24, R"(y = TensorScatter<axis=1, mode="circular">(cache, new, at))", inputs}, floats({1, 3}, {9, 1, 8})));
  EXPECT_TRUE(is_refused({24, "y = TensorScatter<axis=1>(cache, new, at)", inputs}, "does not fit"));
}

TEST(Losses, WeighAndIgnoreTargets) {
  const NamedArrays inputs = {{"x", counting({3, 2})}, {"t", integers({1, -9, 0})}, {"w", floats({1, 3})}};
  EXPECT_TRUE(gives({13, "y = NegativeLogLikelihoodLoss<ignore_index=-9>(x, t, w)", inputs}, floats({}, {-7.0 / 4})));
  const double loss = std::log1p(std::exp(-1.0));
  EXPECT_TRUE(gives({13, R"(y = SoftmaxCrossEntropyLoss<ignore_index=-9, reduction="none">(x, t))", inputs},
                    floats({loss, 0, loss + 1})));
  EXPECT_TRUE(is_refused({13, "y = NegativeLogLikelihoodLoss(x, t)", inputs}, "not one of the classes"));
}

TEST(Masks, FollowDiagonalsAndIndices) {
  const NamedArrays inputs = {{"x", counting({2, 3})},
                              {"k", Array::of_integers({}, {1})},
                              {"far", Array::of_integers({}, {INT64_MIN})},
                              {"i", integers({-1, 5})},
                              {"depth", floats({2})},
                              {"values", floats({3, 4})}};
  EXPECT_TRUE(gives({14, "y = Trilu(x, k)", inputs}, floats({2, 3}, {0, 1, 2, 0, 0, 5})));
  EXPECT_TRUE(gives({14, "y = Trilu<upper=0>(x, far)", inputs}, Array(float32, {2, 3})));
  EXPECT_TRUE(gives({14, "y = EyeLike<k=-1, dtype=9>(x)", inputs}, array_of(boolean, {2, 3}, {0, 0, 0, 1, 0, 0})));
  EXPECT_TRUE(gives({11, "y = OneHot<axis=0>(i, depth, values)", inputs}, floats({2, 2}, {3, 3, 4, 3})));
  EXPECT_TRUE(gives({9, "y = OneHot(i, depth, values)", inputs}, floats({2, 2}, {3, 3, 3, 3})));
}

TEST(Normalizations, OfLengthsAndMaxima) {
  const NamedArrays inputs = {{"x", floats({2, 2}, {3, -4, 0, 0})}, {"s", floats({1, 2})}};
  EXPECT_TRUE(gives({13, "y = LpNormalization(x)", inputs}, floats({2, 2}, {0.6, -0.8, 0, 0})));
  EXPECT_TRUE(gives({13, "y = LpNormalization<p=1, axis=0>(x)", inputs}, floats({2, 2}, {1, -1, 0, 0})));
  EXPECT_TRUE(gives({23, "y = RMSNormalization<epsilon=3.5>(x, s)", inputs}, floats({2, 2}, {0.75, -2, 0, 0})));
  EXPECT_TRUE(gives({13, "y = MeanVarianceNormalization<axes=[1]>(x)", inputs}, floats({2, 2}, {1, -1, 0, 0})));
  EXPECT_TRUE(gives({13, "y = Hardmax(x)", inputs}, floats({2, 2}, {1, 0, 1, 0})));
  EXPECT_TRUE(gives({11, "y = Hardmax<axis=0>(x)", inputs}, floats({2, 2}, {1, 0, 0, 0})));
}

TEST(Sequences, AreMultipliedReversedCroppedAndUnpooled) {
  const NamedArrays inputs = {
      {"x", floats({1, 1, 3}, {2, 3, 4})}, {"axis", integers({-1})},
      {"rows", counting({2, 3})},          {"lengths", integers({2, 3})},
      {"size", integers({5, 2})},          {"places", Array::of_integers({1, 1, 3}, {1, 2, 5})}};
  EXPECT_TRUE(gives({26, "y = CumProd(x, axis)", inputs}, floats({1, 1, 3}, {2, 6, 24})));
  EXPECT_TRUE(gives({26, "y = CumProd<exclusive=1, reverse=1>(x, axis)", inputs}, floats({1, 1, 3}, {12, 4, 1})));
  EXPECT_TRUE(gives({13, "y = ReverseSequence<batch_axis=0, time_axis=1>(rows, lengths)", inputs},
                    floats({2, 3}, {1, 0, 2, 5, 4, 3})));
  EXPECT_TRUE(gives({18, "y = CenterCropPad(rows, size)", inputs}, floats({5, 2}, {0, 0, 0, 1, 3, 4, 0, 0, 0, 0})));
  EXPECT_TRUE(gives({13, "y = MaxUnpool<kernel_shape=[2], strides=[2]>(x, places)", inputs},
                    floats({1, 1, 6}, {0, 2, 3, 0, 0, 4})));
}

TEST(BitCast, KeepsTheBits) {
  EXPECT_TRUE(gives({26, "y = BitCast<to=6>(x)", {{"x", floats({1})}}}, array_of(int32, {1}, {0x3f800000})));
  EXPECT_TRUE(
      gives({26, "y = BitCast<to=4>(x)", {{"x", array_of(float16, {1}, {1})}}}, array_of(uint16, {1}, {0x3c00})));
  EXPECT_TRUE(is_refused({26, "y = BitCast<to=7>(x)", {{"x", floats({1})}}}, "differ in width"));
}

}  // namespace
}  // namespace kiln::test
