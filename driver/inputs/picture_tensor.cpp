#include "driver/inputs/picture_tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include "driver/inputs/encode_frame.h"
#include "driver/inputs/picture_format.h"
#include "support/error.h"

namespace kiln {
namespace {

using abi::ElementType;

PictureSize filling_open_sides(PictureSize wanted, PictureSize actual) {
  return {wanted.height == ExpectedInput::open ? actual.height : wanted.height,
          wanted.width == ExpectedInput::open ? actual.width : wanted.width};
}

PictureSize nearest_frame_size(PictureSize original, const ExpectedFrame& frame) {
  const abi::FormatLayout& layout = abi::layout_of(frame.encoding.format);
  return {
      std::clamp(original.height - original.height % layout.height_step(), frame.least.height, frame.greatest.height),
      std::clamp(original.width - original.width % layout.width_step(), frame.least.width, frame.greatest.width)};
}

PictureSize size_before_crop(PictureSize original, PictureSize wanted, const PictureOptions& options,
                             bool keeps_proportions) {
  if (const std::optional<Fit> fit = fit_of(options, keeps_proportions)) {
    const PictureSize room = filling_open_sides(wanted, original);
    check_picture_size(room);
    const auto [y, x] = place_picture({original.height, original.width}, {room.height, room.width}, *fit);
    return {y.resized.range().max, x.resized.range().max};
  }
  if (options.resize) return *options.resize;
  return options.shorter_side ? with_shorter_side(original, *options.shorter_side) : original;
}

template <typename T>
std::vector<std::byte> elements(const Picture& picture, PictureLayout layout,
                                const std::vector<ChannelRecipe>& recipes) {
  const int64_t channels = picture.channels;
  const int64_t area = picture.size.height * picture.size.width;
  const double level = 255.0 / picture.white;
  std::vector<T> values(area * channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto [colour, gain, bias] = recipes[channel];
    for (int64_t pixel = 0; pixel < area; ++pixel) {
      values[layout == PictureLayout::nchw ? channel * area + pixel : pixel * channels + channel] =
          static_cast<T>(picture.pixels[pixel * channels + colour] * level * gain + bias);
    }
  }
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

std::vector<std::byte> typed_elements(ElementType type, const Picture& picture, PictureLayout layout,
                                      const std::vector<ChannelRecipe>& recipes) {
  if (type == ElementType::float32) return elements<float>(picture, layout, recipes);
  if (type == ElementType::float16) return elements<_Float16>(picture, layout, recipes);
  if (type == ElementType::float64) return elements<double>(picture, layout, recipes);
  return elements<uint8_t>(picture, layout, recipes);
}

Picture fitted_picture(const Picture& original, const ExpectedInput& input, const PictureOptions& options) {
  const auto [resized, cropped] = framing_of(original.size, input, options);
  const Picture picture = resize(original, resized, options.interpolation.value_or(Interpolation::bilinear));
  if (fit_of(options, input.keeps_proportions) != Fit::letterbox) return crop_center(picture, cropped);
  return pad_center(picture, cropped, options.fill.value_or(default_fill));
}

HostTensor frame_tensor(std::span<const std::byte> file, const ExpectedInput& input, const abi::FrameEncoding& encoding,
                        const PictureOptions& options) {
  if (options.scale || !options.mean.empty() || !options.deviation.empty() || options.bgr || options.layout) {
    throw InputError(fmt::format("input '{}' is a frame, which the module converts by itself", input.name),
                     "give --scale, --mean, --std, --bgr and --layout when you compile it");
  }
  const int64_t channels = encoding.format == abi::PixelFormat::gray ? 1 : 3;
  return encode_frame(fitted_picture(decode_picture(file, channels), input, options), encoding);
}

}  // namespace

Framing framing_of(PictureSize original, const ExpectedInput& input, const PictureOptions& options) {
  const PictureSize wanted =
      input.frame ? nearest_frame_size(original, *input.frame) : format_of(input, options.layout).size;
  const PictureSize resized = size_before_crop(original, wanted, options, input.keeps_proportions);
  return {resized, options.crop.value_or(filling_open_sides(wanted, resized))};
}

HostTensor picture_tensor(std::span<const std::byte> file, const ExpectedInput& input, const PictureOptions& options) {
  if (input.frame) return frame_tensor(file, input, input.frame->encoding, options);
  const PictureFormat format = format_of(input, options.layout);
  const std::vector<ChannelRecipe> recipes = channel_recipes(input, options);
  const Picture picture =
      fitted_picture(decode_picture(file, format.channels, input.type != ElementType::uint8), input, options);
  std::vector<int64_t> shape = {picture.size.height, picture.size.width};
  shape.insert(format.layout == PictureLayout::nchw ? shape.begin() : shape.end(), picture.channels);
  if (input.shape.size() == 4) shape.insert(shape.begin(), 1);
  return {input.type, shape, typed_elements(input.type, picture, format.layout, recipes)};
}

}  // namespace kiln
