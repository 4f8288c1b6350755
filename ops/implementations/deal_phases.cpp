#include "ops/implementations/deal_phases.h"

#include <algorithm>

#include "ops/indexing.h"

namespace kiln {

DealtConvolution with_channels_in_lanes(const Problem& problem) {
  const Tensor& input = problem.primitive.operands[0];
  const Tensor& weights = problem.primitive.operands[1];
  const int64_t channels = input.capacity(1);
  const int64_t lanes = problem.target.lanes(input.type());
  if (channels > 1 && problem.input_channel_block >= std::min(lanes, channels)) return {problem.primitive};

  const Window& window = std::get<Convolution>(problem.primitive.kind).window;
  Window dense;
  for (const WindowAxis& side : window)
    dense.push_back({.size = ceil_divide(side.size, side.stride), .outputs = side.outputs});
  const auto reach = [&](size_t side) { return dense[side].outputs + dense[side].size - 1; };
  const Shape sources = {channels, window[0].stride, window[1].stride};
  const Expr depth = volume(sources);

  const Tensor dealt = compute(
      {input.extent(0), reach(0), reach(1), depth},
      [&](const Index& i) {
        const Index from = unflatten(i[3], sources);
        return input.read_or(join({i[0], from[0]}, positions(window, {i[1], i[2]}, tail(from, 1))), 0);
      },
      "dealt");
  const Tensor image = compute({input.extent(0), depth, reach(0), reach(1)},
                               [&](const Index& i) { return dealt[{i[0], i[2], i[3], i[1]}]; });
  const Tensor filters = compute(join({weights.extent(0), depth}, tap_extents(dense)), [&](const Index& i) {
    const Index from = unflatten(i[1], sources);
    return weights.read_or({i[0], from[0], i[2] * window[0].stride + from[1], i[3] * window[1].stride + from[2]}, 0);
  });
  return {{Convolution{dense}, {image, filters}}, dealt};
}

}  // namespace kiln
