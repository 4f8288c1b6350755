#include "driver/inputs/picture_format.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>
#include <string_view>

#include "runtime/element_type.h"
#include "support/error.h"

namespace kiln {
namespace {

/// Whether an open extent can be taken for the channels. `opposite` is the extent at the other end, which would then be
/// a side. A small one is channels too, only of a count that no picture has.
bool may_be_channels(int64_t opposite, int64_t middle) {
  constexpr int64_t least_side = 32;
  return opposite == ExpectedInput::open || (opposite >= least_side && middle != ExpectedInput::open);
}

std::optional<PictureFormat> find_format(const ExpectedInput& input, std::optional<PictureLayout> layout) {
  if (input.shape.size() == 3 || input.shape.size() == 4) {
    const auto extents = std::span(input.shape).last(3);
    for (const int64_t channels : {int64_t{3}, int64_t{1}, ExpectedInput::open}) {
      const auto has_channels = [&](size_t end, PictureLayout meant) {
        if (extents[end] != channels || layout.value_or(meant) != meant) return false;
        return channels != ExpectedInput::open || layout || may_be_channels(extents[2 - end], extents[1]);
      };
      const int64_t count = channels == 1 ? 1 : 3;
      if (has_channels(0, PictureLayout::nchw))
        return PictureFormat{PictureLayout::nchw, count, {extents[1], extents[2]}};
      if (has_channels(2, PictureLayout::nhwc))
        return PictureFormat{PictureLayout::nhwc, count, {extents[0], extents[1]}};
    }
  }
  return std::nullopt;
}

std::vector<double> per_channel(const std::vector<double>& given, double fallback, int64_t channels,
                                std::string_view option) {
  if (std::ssize(given) == channels) return given;
  if (given.size() > 1) {
    throw InputError(fmt::format("{} has {} values for {} channel(s)", option, given.size(), channels),
                     "give one value, or one for each channel");
  }
  return std::vector<double>(channels, given.empty() ? fallback : given.front());
}

}  // namespace

PictureFormat format_of(const ExpectedInput& input, std::optional<PictureLayout> layout) {
  if (const std::optional<PictureFormat> format = find_format(input, layout)) return *format;
  throw InputError(
      fmt::format("input '{}' is {}, which is not the shape of a picture{}", input.name,
                  runtime::describe(input.type, input.shape), layout ? " in that --layout" : ""),
      "a picture needs [N,C,H,W], [N,H,W,C], [C,H,W] or [H,W,C] with 1 or 3 channels; give other data as .npy");
}

size_t find_picture_input(const std::vector<ExpectedInput>& inputs, const std::string& name,
                          std::optional<PictureLayout> layout) {
  std::vector<size_t> found;
  for (size_t position = 0; position < inputs.size(); ++position) {
    const ExpectedInput& input = inputs[position];
    if (name.empty() ? inputs.size() == 1 || find_format(input, layout) : input.name == name) found.push_back(position);
  }
  if (found.size() == 1) return found.front();
  throw InputError(name.empty() ? fmt::format("{} of the model's inputs have the shape of a picture", found.size())
                                : fmt::format("the model has no input '{}'", name),
                   fmt::format("name one of {}, as in --frame NAME=nv12:1080x1920",
                               fmt::join(transformed(inputs, &ExpectedInput::name), ", ")));
}

std::vector<ChannelRecipe> channel_recipes(const ExpectedInput& input, const PictureOptions& options) {
  using enum abi::ElementType;
  const int64_t channels = format_of(input, options.layout).channels;
  if (options.bgr && channels == 1)
    throw InputError(fmt::format("--bgr has no effect on the input '{}', which is grey", input.name), "leave it out");
  const bool takes_bytes = input.type == uint8;
  if (!takes_bytes && input.type != float32 && input.type != float16 && input.type != float64) {
    throw InputError(fmt::format("input '{}' is {}, but a picture gives floats or uint8", input.name,
                                 runtime::type_name(input.type)),
                     "convert the picture yourself and give it as .npy");
  }
  if (takes_bytes && (options.scale || !options.mean.empty() || !options.deviation.empty())) {
    throw InputError(fmt::format("input '{}' is uint8, so it takes pixels as they are", input.name),
                     "leave out --scale, --mean and --std");
  }
  const double scale = options.scale.value_or(takes_bytes ? 1 : 1.0 / 255);
  const std::vector<double> mean = per_channel(options.mean, 0, channels, "--mean");
  const std::vector<double> deviation = per_channel(options.deviation, 1, channels, "--std");
  std::vector<ChannelRecipe> recipes(channels);
  for (int64_t k = 0; k < channels; ++k)
    recipes[k] = {options.bgr ? channels - 1 - k : k, scale / deviation[k], 0 - mean[k] / deviation[k]};
  return recipes;
}

}  // namespace kiln
