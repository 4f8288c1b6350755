// Winograd's method is used only where, and on the tiles where, it gives the direct sum's answer.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "driver/compile.h"
#include "driver/module_writer.h"
#include "driver/targets.h"
#include "graph/layer.h"
#include "tests/driver/run_session.h"
#include "tests/support/arrays.h"

namespace kiln::test {
namespace {

constexpr int64_t channels = 20;
constexpr int64_t side = 27;

Snippet convolving(const std::string& rest, const Array& weights = random_floats({channels, channels, 3, 3}, 2)) {
  return {17,
          "s = Conv<pads=[1,1,1,1]>(x, w)  " + rest,
          {{"x", random_floats({1, channels, side, side}, 1)}},
          {{"w", weights},
           {"zero", floats({}, {0})},
           {"one", floats({}, {1})},
           {"mix", random_floats({channels, channels, 1, 1}, 3)},
           {"bias", random_floats({channels}, 4)}}};
}

bool uses_winograd(const Snippet& model) {
  return std::ranges::any_of(make_plan(model.graph(), x86_64_level(3)).steps,
                             [](const Step& step) { return step.explanation.implementation == "winograd"; });
}

TEST(WinogradChoice, StaysForOrdinaryReaders) {
  for (const char* rest : {"y = Relu(s)", "y = LeakyRelu(s)", "g = Sigmoid(s)  y = Mul(s, g)", "y = Softmax(s)",
                           "g = Sigmoid(s)  y = Greater(g, zero)", "y = InstanceNormalization(s, bias, bias)",
                           "t = Conv(s, mix, bias)  y = Sign(t)", "y = QuantizeLinear(s, one)"})
    EXPECT_TRUE(uses_winograd(convolving(rest))) << rest;
}

TEST(WinogradChoice, IsRuledOutByReadersThatMagnifyAnError) {
  for (const char* rest :
       {"y = Greater(s, zero)", "y = Cast<to=7>(s)", "y = Sqrt(s)", "y = Log(s)", "y = Floor(s)", "y = Sign(s)",
        "y = NonZero(s)", "y = LpNormalization<axis=1>(s)", "t = Conv(s, mix)  y = Sign(t)",
        "y = MeanVarianceNormalization(s)", "y = Div(one, s)", "a = Abs(s)  m = ReduceSum(a)  y = Equal(m, zero)",
        "p = MaxPool<kernel_shape=[2,2]>(s)  t = Transpose(p)  y = Ceil(t)"})
    EXPECT_FALSE(uses_winograd(convolving(rest))) << rest;
}

TEST(WinogradChoice, IsRuledOutByFiltersMadeByHand) {
  for (const auto change : {+[](float w) { return std::round(3 * w) / 2; }, +[](float w) { return std::abs(w); },
                            +[](float w) { return w > 0.99F ? INFINITY : w; }}) {
    const Array weights = random_floats({channels, channels, 3, 3}, 2);
    std::ranges::transform(weights.as<float>(), weights.as<float>().begin(), change);
    EXPECT_FALSE(uses_winograd(convolving("y = Relu(s)", weights)));
  }
}

/// Puts each odd value at places that cover every row and column of a tile.
void expect_odd_values_to_stay_in_their_windows(const Snippet& model, const std::string& target_name, int64_t points) {
  const Target target = find_target(target_name);
  GroupedModel grouped = group_model(model.graph(), target);
  GroupedGraph& piece = grouped.blocks.front();
  const Layer layer = layers_of(piece, target).fixed.front();
  for (const auto& [name, candidate] : layer.candidates()) {
    for (Group& group : piece.groups) {
      if (name != "winograd" || primitive_of(piece.graph, group) == nullptr) continue;
      group.tuned = {"winograd", candidate.defaults()};
      group.tuned->knobs["points"] = points;
    }
  }
  const Compilation compilation = compile(std::move(grouped), {target});
  ASSERT_THAT(compilation.contents.report, testing::HasSubstr("_winograd"));
  const std::vector<std::byte> bytes = module_bytes(compilation.contents);
  runtime::Session session(runtime::Model::load_from_memory(bytes.data(), bytes.size()), 2);

  const Graph graph = model.graph();
  const Extents shape = model.inputs[0].second.shape();
  for (const float odd : {NAN, INFINITY, -3e38F, 1e12F, 65535.0F}) {
    for (int64_t step = 0; step < 8; ++step) {
      const Array x = random_floats(shape, 1);
      x.as<float>()[((shape[1] - 1) * side + 3 * step) * side + (side - 1 - 5 * step + side) % side] = odd;
      const std::vector<Array> expected = evaluate_graph(graph, {x});
      // Beside a huge product, the other terms of a sum are rounded coarsely in any order.
      ASSERT_TRUE(is_close(run(session, {{"x", x}}, expected)[0], expected[0], 1e-3)) << odd << " at step " << step;
    }
  }
}

TEST(WinogradAtRunTime, ComputesSpoiltTilesDirectly) {
  for (const int64_t points : {4, 6, 8})
    expect_odd_values_to_stay_in_their_windows(convolving("y = Add(s, x)"), points == 6 ? "x86-64-v2" : "host", points);
}

TEST(WinogradAtRunTime, DoesSoForAStridedFirstLayer) {
  const Snippet stem{17,
                     "y = Conv<pads=[3,3,3,3], strides=[2,2]>(x, w)",
                     {{"x", random_floats({1, 3, side, side}, 1)}},
                     {{"w", random_floats({channels, 3, 7, 7}, 2)}}};
  expect_odd_values_to_stay_in_their_windows(stem, "host", 8);
}

}  // namespace
}  // namespace kiln::test
