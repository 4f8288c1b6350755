#include "ops/operators/window.h"

#include <algorithm>

#include "ir/printer.h"
#include "ops/operators/checks.h"

namespace kiln {
namespace {

/// Small enough that products of two such values cannot overflow.
constexpr int64_t max_window_value = int64_t{1} << 24;

void check_list(std::string_view name, const Integers& values, size_t count, int64_t least) {
  expect(values.size() == count, "{} is {}, but must have {} values", name, to_string(values), count);
  for (const int64_t value : values) {
    expect(least <= value && value <= max_window_value, "{} is {}, but its values must be from {} to {}", name,
           to_string(values), least, max_window_value);
  }
}

}  // namespace

Integers read_list(Call& call, std::string_view name, size_t count, int64_t least) {
  Integers values = call.attribute(name, Integers(count, least));
  check_list(name, values, count, least);
  return values;
}

Tensor image_input(Call& call, Types allowed) {
  Tensor image = call.input(0, allowed);
  expect(image.rank() >= 3, "the input is {}, but needs batch, channel and spatial dimensions", describe(image));
  return image;
}

PaddedWindow read_window(Call& call, const Tensor& image, const Integers& kernel, bool round_up) {
  const size_t rank = image.rank() - 2;
  check_list("the kernel's shape", kernel, rank, 1);
  check_shape(kernel);
  const Integers strides = read_list(call, "strides", rank, 1);
  const Integers dilations = read_list(call, "dilations", rank, 1);
  const Integers pads = read_list(call, "pads", 2 * rank, 0);
  const std::string_view auto_pad = call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  expect(auto_pad == "NOTSET" || std::ranges::max(pads) == 0, "both pads and auto_pad are given");

  PaddedWindow window;
  for (size_t d = 0; d < rank; ++d) {
    const int64_t extent = fixed_extent(image.extent(d + 2));
    const int64_t stride = strides[d];
    const int64_t span = (kernel[d] - 1) * dilations[d] + 1;
    int64_t before = pads[d];
    int64_t after = pads[rank + d];
    if (auto_pad.starts_with("SAME")) {
      const int64_t total = std::max<int64_t>(0, (ceil_divide(extent, stride) - 1) * stride + span - extent);
      before = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
      after = total - before;
    }

    const int64_t slack = before + extent + after - span;
    int64_t outputs = floor_divide(slack, stride) + 1;
    if (round_up && auto_pad == "NOTSET") {
      outputs = ceil_divide(slack, stride) + 1;
      if ((outputs - 1) * stride >= before + extent) --outputs;  // It would start after the input's end.
    }
    expect(outputs > 0, "the window spans {} elements, but dimension {} of {} has only {} with its padding", span,
           d + 2, describe(image), before + extent + after);
    window.axes.push_back({kernel[d], stride, dilations[d], before, outputs});
    window.pads_after.push_back(after);
  }
  return window;
}

}  // namespace kiln
