#include "driver/inputs/encode_frame.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ops/camera/colour.h"
#include "support/error.h"
#include "support/ranges.h"

namespace kiln {
namespace {

/// Y, U or V.
double yuv_component(const uint16_t* rgb, size_t component, const YuvSystem& system) {
  const double luma = system.red * rgb[0] + system.green * rgb[1] + system.blue * rgb[2];
  if (component == 0) return system.black + system.luma_scale * luma;
  const double difference = component == 1 ? (rgb[2] - luma) / system.blue_span() : (rgb[0] - luma) / system.red_span();
  return neutral_chroma + system.chroma_scale * difference;
}

}  // namespace

HostTensor encode_frame(const Picture& picture, const abi::FrameEncoding& encoding) {
  const abi::FormatLayout& layout = abi::layout_of(encoding.format);
  const int64_t height = picture.size.height;
  const int64_t width = picture.size.width;
  if (height % layout.height_step() != 0 || width % layout.width_step() != 0)
    throw InputError(fmt::format("a frame of {} cannot be {}x{}", layout.name, height, width), "give it even sides");
  std::vector<int64_t> starts = {0};
  for (size_t k = 0; k < layout.plane_count; ++k)
    starts.push_back(starts.back() + layout.planes.at(k).rows(height) * layout.planes.at(k).row_bytes(width));

  const YuvSystem system(encoding.matrix, encoding.range);
  const std::vector<ComponentPlace> components = components_of(encoding.format);
  std::vector<float> means(starts.back());
  for (size_t k = 0; k < components.size(); ++k) {
    const auto [index, offset, stride] = components[k];
    const abi::PlaneLayout& plane = layout.planes.at(index);
    const double share = stride > 0 ? 1 : 1.0 / static_cast<double>(plane.cell_width * plane.cell_height);
    for (int64_t pixel = 0; pixel < height * width; ++pixel) {
      const int64_t x = pixel % width;
      const uint16_t* colours = &picture.pixels[pixel * picture.channels];
      const int64_t cell = plane.rows(pixel / width) * plane.row_bytes(width) + plane.row_bytes(x);
      means[starts[index] + cell + offset + x % plane.cell_width * stride] +=
          static_cast<float>(share * (layout.is_yuv() ? yuv_component(colours, k, system) : colours[k]));
    }
  }
  const auto to_byte = [](float mean) { return static_cast<std::byte>(std::lround(std::clamp(mean, 0.0f, 255.0f))); };
  return {abi::ElementType::uint8, abi::frame_shape(encoding.format, height, width), transformed(means, to_byte)};
}

}  // namespace kiln
