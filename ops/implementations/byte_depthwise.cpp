// Depthwise convolution of bytes. A pixel's whole window is one expression, so no totals wait in registers, and a
// vector can be a full register of bytes.

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <string>
#include <variant>

#include "ir/byte_operations.h"
#include "ops/implementations/algorithms.h"
#include "ops/implementations/pixel_runs.h"
#include "ops/indexing.h"

namespace kiln {
namespace {

class ByteWindow {
 public:
  explicit ByteWindow(const Workload& workload)
      : window(std::get<Convolution>(workload.primitive.kind).window),
        input(workload.primitive.operands[0]),
        weights(workload.primitive.operands[1]),
        dot(dot_for(input.range(), weights.range())),
        workload_(workload) {}

  [[nodiscard]] std::optional<Refusal> objection() const {
    if (!is_depthwise(workload_.primitive)) return Refusal{"the groups are not single channels with one filter each"};
    if (workload_.input_channel_block == 1) return Refusal{"the input's channels do not lie side by side"};
    if (window.size() != 2 || std::max(window[0].size, window[1].size) > most_unrolled_window)
      return Refusal{"the window is not a small rectangle"};
    return std::nullopt;
  }

  /// Zero for padding, and below the window's last row.
  [[nodiscard]] Expr tap(const Index& i, int64_t row, int64_t column) const {
    if (row >= window[0].size) return constant(input.type(), 0.0);
    return input.read_or(join({i[0], i[1]}, positions(window, tail(i, 2), {row, column})), 0);
  }

  [[nodiscard]] Candidate candidate(std::string reason, const Tensor& packed, int64_t vectors,
                                    const std::function<Expr(const Index&)>& sum) const {
    const Tensor result = compute(join({input.extent(0), input.extent(1)}, output_extents(window)), sum, "window");
    std::vector<Knob> knobs = window_knobs(window, workload_);
    knobs.push_back({"vectors", {1, 2, 4}, vectors});
    const auto implement = [=, taps = window, lanes = workload_.target.lanes(int32),
                            is_one_row = workload_.is_one_row](const KnobValues& values) -> OrRefusal<Implementation> {
      return Implementation{result, {packed}, [=](Schedule& schedule, const Tensor& output) {
                              schedule_runs(schedule, output, taps, lanes * values.at("vectors"), is_one_row, values);
                            }};
    };
    return {std::move(reason), std::move(knobs), implement};
  }

  Window window;
  Tensor input;
  Tensor weights;
  Op dot;

 private:
  const Workload& workload_;
};

Expr word_of(const std::function<Expr(int64_t)>& byte) { return pack({byte(0), byte(1), byte(2), byte(3)}); }

}  // namespace

// Neighbouring pixels share the words of their columns.
OrRefusal<Candidate> depthwise_dot_candidate(const Workload& workload) {
  const ByteWindow layer(workload);
  if (auto objection = layer.objection()) return std::move(*objection);
  const int64_t words = ceil_divide(layer.window[0].size, word_bytes);
  const int64_t columns = layer.window[1].size;
  const auto weight_word = [&](const Index& i) {
    return word_of([&](int64_t byte) { return layer.weights.read_or({i[2], 0, i[1] * word_bytes + byte, i[0]}, 0); });
  };
  const Tensor packed = compute({columns, words, layer.weights.extent(0)}, weight_word, "weights");
  // With two words for a column, a second vector spills registers. That pays only where one would load under 16 bytes.
  const int64_t vectors_of_tall_window = workload.target.lanes(int32) < 16 ? 2 : 1;
  const int64_t vectors = words == 1 ? 4 : vectors_of_tall_window;

  return layer.candidate("a dot product takes a column of taps for each channel", packed, vectors, [&](const Index& i) {
    Expr total = constant(int32, 0.0);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t word = 0; word < words; ++word) {
        const Expr taps = word_of([&](int64_t byte) { return layer.tap(i, word * word_bytes + byte, column); });
        total = dot(layer.dot, taps, packed[{column, word, i[1]}], total);
      }
    }
    return total;
  });
}

OrRefusal<Candidate> depthwise_short_candidate(const Workload& workload) {
  const ByteWindow layer(workload);
  if (auto objection = layer.objection()) return std::move(*objection);
  const int64_t rows = layer.window[0].size;
  const int64_t taps = rows * layer.window[1].size;
  const int64_t taps_per_sum = layer.dot == Op::short_dot ? 2 : 1;
  const Tensor packed = compute(
      {taps, layer.weights.extent(0)},
      [&](const Index& i) { return layer.weights[{i[1], 0, i[0] % rows, i[0] / rows}]; }, "weights");

  return layer.candidate("each channel multiplies in 16 bits", packed, word_bytes, [&](const Index& i) {
    const auto product = [&](int64_t tap) {
      return cast(int16, layer.tap(i, tap % rows, tap / rows)) * cast(int16, packed[{tap, i[1]}]);
    };
    Expr total;
    for (int64_t tap = 0; tap < taps; tap += taps_per_sum) {
      const Expr sum =
          cast(int32, taps_per_sum == 2 && tap + 1 < taps ? product(tap) + product(tap + 1) : product(tap));
      total = total.defined() ? total + sum : sum;
    }
    return total;
  });
}

}  // namespace kiln
