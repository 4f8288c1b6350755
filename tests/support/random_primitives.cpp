#include "tests/support/random_primitives.h"

#include <algorithm>

#include "ops/indexing.h"

namespace kiln::test {
namespace {

struct Sliding {
  Window window;
  Shape image;
};

Sliding random_window(Random& random) {
  const int64_t dimensions = random.pick({1, 2, 2, 2, 3});
  const bool is_pointwise = random.one_in(4);
  const bool is_common = random.one_in(4);  // 3x3 with unit steps, which implementations like to single out.
  Sliding sliding;
  for (int64_t d = 0; d < dimensions; ++d) {
    const bool is_last = d + 1 == dimensions;
    WindowAxis side;
    int64_t pad_after = 0;
    if (is_common) {
      side = {.size = 3, .pad = random.between(0, 1)};
      pad_after = side.pad;
    } else if (!is_pointwise) {
      side = {.size = is_last ? random.pick({1, 2, 3, 3, 5, 8}) : random.between(1, 3),
              .stride = random.pick({1, 1, 2, 3}),
              .dilation = random.pick({1, 1, 1, 2}),
              .pad = random.between(0, 3)};
      pad_after = random.between(0, 2);
    }
    const int64_t reach = (side.size - 1) * side.dilation + 1;
    const int64_t most = is_last ? 36 / dimensions : 12 / dimensions;
    const int64_t extent = std::max(random.between(1, most), reach - side.pad - pad_after);
    side.outputs = (extent + side.pad + pad_after - reach) / side.stride + 1;
    sliding.window.push_back(side);
    sliding.image.emplace_back(extent);
  }
  return sliding;
}

}  // namespace

Primitive random_convolution(Random& random, Type type, int64_t most_channels) {
  const auto [window, image] = random_window(random);
  const bool is_depthwise = random.one_in(4);
  const int64_t groups = is_depthwise ? random.between(2, most_channels) : random.pick({1, 1, 1, 2, 3});
  const int64_t depth = is_depthwise ? 1 : random.between(1, most_channels / 2 / groups + 1);
  const int64_t filters = is_depthwise ? random.pick({1, 1, 1, 2}) : random.between(1, most_channels / groups);
  return {Convolution{window, groups},
          {placeholder("x", type, join({random.pick({1, 1, 2}), groups * depth}, image)),
           placeholder("w", type, join({groups * filters, depth}, tap_extents(window)))}};
}

Primitive random_overlapping_convolution(Random& random) {
  Window window;
  Shape image;
  for (const int64_t size : random.shuffled<int64_t>({random.pick({3, 3, 4, 5, 7}), random.pick({1, 2, 3, 3, 3})})) {
    WindowAxis side{size, std::min(size, random.pick({1, 1, 2})), 1, random.between(0, size / 2)};
    const int64_t extent = random.between(size, 13);
    side.outputs = (extent + side.pad + random.between(0, size / 2) - size) / side.stride + 1;
    window.push_back(side);
    image.emplace_back(extent);
  }
  const int64_t channels = random.pick({1, 3, 8, 11});
  return {Convolution{window},
          {placeholder("x", float32, join({random.pick({1, 1, 2}), channels}, image)),
           placeholder("w", float32, join({random.pick({1, 5, 16, 21}), channels}, tap_extents(window)))}};
}

Primitive random_pooling(Random& random, Type type, int64_t most_channels) {
  const auto [window, image] = random_window(random);
  return {Pooling{window, random.one_in(2) ? Combiner::max : Combiner::sum},
          {placeholder("x", type, join({random.between(1, 2), random.between(1, most_channels)}, image))}};
}

Primitive random_matrix_product(Random& random, Type type) {
  Shape left;
  Shape right;
  for (int64_t batches = random.between(0, 2); batches > 0; --batches) {
    const int64_t extent = random.between(1, 3);
    left.emplace_back(random.one_in(3) ? 1 : extent);
    right.emplace_back(random.one_in(3) ? 1 : extent);
  }
  const int64_t depth = random.between(1, 21);
  return {MatrixProduct{},
          {placeholder("a", type, join(left, {random.between(1, 19), depth})),
           placeholder("b", type, join(right, {depth, random.one_in(8) ? 1 : random.between(2, 70)}))}};
}

}  // namespace kiln::test
