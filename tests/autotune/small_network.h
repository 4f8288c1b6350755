// Models that are small enough to tune in a test.
#pragma once

#include "graph/decisions.h"
#include "graph/layer.h"
#include "graph/pipeline.h"
#include "tests/support/arrays.h"
#include "tests/support/reference_run.h"

namespace kiln::test {

/// A stem, a residual block that a second branch also reads, and a head. Its output is `y`.
inline Snippet small_network() {
  const auto weights = [](const Extents& shape, uint32_t seed) {
    const Array array = random_floats(shape, seed);
    for (float& weight : array.as<float>()) weight /= 8;
    return array;
  };
  return {17,
          "s = Conv<pads=[1,1,1,1]>(x, w0)  a = Relu(s)  b = Conv<group=32, pads=[1,1,1,1]>(a, w1)  c = Conv(b, w2)"
          "  d = Add(c, a)  e = MaxPool<kernel_shape=[2,2]>(d)  f = AveragePool<kernel_shape=[2,2]>(d)"
          "  g = Mul(e, f)  y = Conv(g, w3)",
          {{"x", random_floats({1, 3, 6, 7}, 1)}},
          {{"w0", weights({32, 3, 3, 3}, 2)},
           {"w1", weights({32, 1, 3, 3}, 3)},
           {"w2", weights({32, 32, 1, 1}, 4)},
           {"w3", weights({8, 32, 1, 1}, 5)}}};
}

/// One convolution, with a bias and an activation. `suffix` ends every name but those of `x` and `y`.
inline Snippet one_convolution(const std::string& suffix = "", uint32_t seed = 1,
                               const std::string& activation = "Relu") {
  const std::string w = "w" + suffix;
  const std::string b = "b" + suffix;
  const std::string c = "c" + suffix;
  return {17,
          c + " = Conv(x, " + w + ", " + b + ")  y = " + activation + "(" + c + ")",
          {{"x", random_floats({1, 16, 5, 5}, 1)}},
          {{w, random_floats({16, 16, 1, 1}, seed)}, {b, random_floats({16}, seed + 1)}}};
}

inline std::vector<Layer> layers_of(const Snippet& snippet, const Target& target) {
  return kiln::layers_of(group_model(snippet.graph(), target), target).fixed;
}

}  // namespace kiln::test
