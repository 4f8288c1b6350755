// Scan, and the recurrent layers against their equations.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>

#include "tests/routines/harness.h"

namespace kiln::test {
namespace {

using Recurrence = BackEndTest;
INSTANTIATE_TEST_SUITE_P(, Recurrence, testing::Values(BackEnd::threads, BackEnd::device),
                         testing::PrintToStringParamName());

std::vector<Array> values_of(const NamedArrays& inputs) {
  std::vector<Array> values;
  values.reserve(inputs.size());
  for (const auto& [name, value] : inputs) values.push_back(value);
  return values;
}

constexpr const char* running_sum =
    "body = step (float before, float next) => (float after, float row) { after = Add(before, next) row = Neg(after) }";

TEST_P(Recurrence, ScanFollowsItsAxesAndDirections) {
  const NamedArrays inputs = {{"start", floats({10, 20})}, {"x", counting({2, 3})}};
  const auto scan = [&](const char* courses) {
    const std::string node = fmt::format("y, rows = Scan(start, x) <num_scan_inputs=1, {}, {}>", courses, running_sum);
    return compile({16, node, inputs}, "y rows")(values_of(inputs));
  };
  const std::vector<Array> forward = scan("scan_input_axes=[-1]");
  EXPECT_TRUE(is_close(forward[0], floats({13, 32})));
  EXPECT_TRUE(is_close(forward[1], floats({3, 2}, {-10, -23, -11, -27, -13, -32})));
  EXPECT_TRUE(is_close(scan("scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[1], "
                            "scan_output_directions=[1]")[1],
                       floats({2, 3}, {-13, -13, -12, -32, -29, -25})));
}

TEST_P(Recurrence, ScanOfOpsetEightHasABatch) {
  const NamedArrays inputs = {{"start", floats({10, 20})}, {"x", counting({2, 3})}};
  const std::string node = fmt::format("y, rows = Scan(left_out, start, x) <num_scan_inputs=1, {}>", running_sum);
  const std::vector<Array> outputs = compile({8, node, inputs}, "y rows")(values_of(inputs));
  EXPECT_TRUE(is_close(outputs[0], floats({13, 32})));
  EXPECT_TRUE(is_close(outputs[1], floats({2, 3}, {-10, -11, -13, -23, -27, -32})));
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// One direction of a layer with one input feature and one hidden unit.
struct Unit {
  std::span<const double> w;
  std::span<const double> r;
  std::span<const double> b;
  double hidden = 0;
  double cell = 0;

  void advance(std::string_view kind, double x) {
    const auto past = [&](size_t gate, double state) { return r[gate] * state + b[w.size() + gate]; };
    const auto sum = [&](size_t gate) { return w[gate] * x + b[gate] + past(gate, hidden); };
    if (kind.starts_with("RNN")) {
      hidden = std::tanh(sum(0));
    } else if (kind.starts_with("GRU")) {
      const double reset = sigmoid(sum(1));
      const double kept = kind == "GRU<" ? past(2, reset * hidden) : reset * past(2, hidden);
      hidden = std::lerp(std::tanh(w[2] * x + b[2] + kept), hidden, sigmoid(sum(0)));
    } else {
      cell = sigmoid(sum(2)) * cell + sigmoid(sum(0)) * std::tanh(sum(3));
      hidden = sigmoid(sum(1)) * std::tanh(cell);
    }
  }
};

/// Of a bidirectional layer over a batch of two, whose second sequence is shorter by one.
std::vector<Array> expected_outputs(std::string_view kind, const std::vector<Array>& inputs) {
  const std::vector<double> x = inputs[0].reals();
  const std::vector<double> w = inputs[1].reals();
  const std::vector<double> r = inputs[2].reals();
  const std::vector<double> b = inputs[3].reals();
  const size_t gates = w.size() / 2;
  std::vector<double> rows(2 * x.size());
  std::vector<double> last;
  for (const size_t direction : {0, 1}) {
    for (const size_t sample : {0, 1}) {
      Unit unit{std::span(w).subspan(direction * gates, gates), std::span(r).subspan(direction * gates, gates),
                std::span(b).subspan(2 * direction * gates, 2 * gates)};
      const size_t length = x.size() / 2 - sample;
      for (size_t step = 0; step < length; ++step) {
        const size_t time = direction == 0 ? step : length - 1 - step;
        unit.advance(kind, x[2 * time + sample]);
        rows[4 * time + 2 * direction + sample] = unit.hidden;
      }
      last.push_back(unit.hidden);
    }
  }
  return {floats({std::ssize(x) / 2, 2, 2, 1}, rows), floats({2, 2, 1}, last)};
}

TEST_P(Recurrence, LayersFollowTheirEquationsUnrolledOrInALoop) {
  for (const auto& [kind, gates] :
       {std::pair<const char*, int64_t>("RNN<", 1), {"GRU<", 3}, {"GRU<linear_before_reset=1, ", 3}, {"LSTM<", 4}}) {
    for (const int64_t length : {2, 5}) {
      const NamedArrays inputs = {
          {"x", random_floats({length, 2, 1}, 1)},
          {"w", random_floats({2, gates, 1}, 2)},
          {"r", random_floats({2, gates, 1}, 3)},
          {"b", random_floats({2, 2 * gates}, 4)},
          {"n", array_of(int32, {2}, {static_cast<double>(length), static_cast<double>(length - 1)})}};
      const std::string node = fmt::format(R"(y, h = {}direction="bidirectional">(x, w, r, b, n))", kind);
      const std::vector<Array> actual = compile({14, node, inputs}, "y h")(values_of(inputs));
      const std::vector<Array> expected = expected_outputs(kind, values_of(inputs));
      for (const size_t k : {0, 1}) EXPECT_TRUE(is_close(actual[k], expected[k], 1e-5)) << node << length;
    }
  }
}

TEST_P(Recurrence, LayersTakeActivationsAClipAndTheBatchFirst) {
  const NamedArrays inputs = {{"x", floats({1, 3, 1}, {-8, 1, 9})}, {"w", floats({1, 1, 1}, {1})}};
  const char* const node = R"(y = RNN<layout=1, clip=4.0, activations=["LeakyRelu"], activation_alpha=[0.5]>(x, w, w))";
  EXPECT_TRUE(is_close(compile({14, node, inputs})(values_of(inputs))[0], floats({1, 3, 1, 1}, {-2, -0.5, 4})));
}

TEST_P(Recurrence, AnEmptySequenceEndsInZeros) {
  const NamedArrays inputs = {{"x", floats({1, 2, 1}, {1, 1})},
                              {"w", floats({1, 1, 1}, {1})},
                              {"n", array_of(int32, {2}, {0, 1})},
                              {"h", floats({1, 2, 1}, {5, 5})}};
  const char* const node = R"(all, y = RNN<activations=["relu"]>(x, w, w, , n, h))";
  EXPECT_TRUE(is_close(compile({14, node, inputs})(values_of(inputs))[0], floats({1, 2, 1}, {0, 6})));
}

}  // namespace
}  // namespace kiln::test
