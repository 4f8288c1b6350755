// Operators that cut boxes out of images.

#include <cstdint>

#include <fmt/format.h>
#include <string_view>

#include "ir/printer.h"
#include "ops/extents.h"
#include "ops/operators/checks.h"
#include "ops/operators/families.h"
#include "ops/operators/views.h"
#include "ops/routines/roi_align.h"

namespace kiln {
namespace {

int64_t read_count(Call& call, std::string_view name, int64_t least) {
  constexpr int64_t most = 4096;
  const int64_t count = call.attribute(name, least);
  expect(least <= count && count <= most, "{} is {}, but must be from {} to {}", name, count, least, most);
  return count;
}

RoiAlignment read_alignment(Call& call) {
  RoiAlignment alignment;
  alignment.rows = read_count(call, "output_height", 1);
  alignment.columns = read_count(call, "output_width", 1);
  alignment.samples = read_count(call, "sampling_ratio", 0);
  alignment.scale = call.attribute("spatial_scale", 1.0f);
  alignment.is_half_pixel = call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                                              {"half_pixel", "output_half_pixel"}) == "half_pixel";
  alignment.takes_maximum = call.choice("mode", {"avg", "max"}) == "max";
  return alignment;
}

Tensor align_regions(Call& call) {
  const Tensor images = call.input(0, Types::floats);
  const Tensor boxes = call.input(1, images.type());
  const Tensor batch_indices = call.input(2, int64);
  expect(images.rank() == 4, "the input is {}, but must be [N, C, H, W]", describe(images));
  expect(boxes.rank() == 2 && boxes.extent(1).is(4), "the boxes are {}, but must be [boxes, 4]", describe(boxes));
  fixed_extent(images.extent(1));

  const Expr& count = boxes.extent(0);
  expect(call, same_shape(batch_indices.shape(), {count}), "the batch indices are {}, but the boxes are {}",
         describe(batch_indices), describe(boxes));
  const Tensor numbers = fitted(batch_indices, {count});
  const Tensor any_outside = reduce(Combiner::max, {}, {count}, [&](const Index&, const Index& box) {
    return Term{cast(int32, !in_bounds({numbers[box]}, {images.extent(0)}))};
  });
  call.require(any_outside[{}] < 1, fmt::format("a batch index is out of range for {}", describe(images)),
               "give each box the number of an image in the batch");
  return roi_align(images, boxes, numbers, read_alignment(call));
}

}  // namespace

std::vector<Operator> region_operators() {
  return {
      {"RoiAlign", 10, align_regions,
       "`max` takes the largest weighted pixel, as ONNX Runtime does. A box with a NaN gives "
       "zeros. A batch index out of range is an error that names the node."},
  };
}

}  // namespace kiln
