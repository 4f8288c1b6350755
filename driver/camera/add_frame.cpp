#include "driver/camera/add_frame.h"

#include <fmt/format.h>

#include <utility>

#include "driver/inputs/conversion.h"
#include "driver/inputs/picture_format.h"
#include "graph/builder.h"
#include "ir/printer.h"
#include "ops/camera/sample_frame.h"
#include "ops/operators/views.h"
#include "support/error.h"

namespace kiln {
namespace {

/// A dimension that has a range is an extent.
Shape shape_of_frame(const FrameOptions& options) {
  const PictureSize least = options.least_size.value_or(options.size);
  const std::vector<int64_t> from = abi::frame_shape(options.encoding.format, least.height, least.width);
  const std::vector<int64_t> to = abi::frame_shape(options.encoding.format, options.size.height, options.size.width);
  Shape shape = to_shape(to);
  for (size_t d = 0; d < shape.size(); ++d) {
    if (from[d] < to[d])
      shape[d] = make_tensor({.name = "dimension", .type = int64, .range = {from[d], to[d]}, .is_extent = true})[{}];
  }
  return shape;
}

/// Adds an input for each plane and for its pitch.
FrameSource pitched_source(GraphBuilder& builder, const abi::FrameEncoding& encoding, const Sides& size) {
  const abi::FormatLayout& layout = abi::layout_of(encoding.format);
  std::vector<Tensor> planes;
  for (size_t k = 0; k < layout.plane_count; ++k) {
    const Expr pitch = run_time_extent("pitch", abi::most_frame_pitch);
    const Tensor plane = placeholder("plane", uint8, {layout.planes.at(k).rows(size.height), pitch});
    planes.push_back(builder.add_input(fmt::format("plane {}", k), plane));
    builder.add_input(fmt::format("pitch {}", k), pitch.tensor());
  }
  return {encoding, [planes](size_t plane, const Expr& row, const Expr& byte) { return planes[plane][{row, byte}]; },
          /*reads_words=*/true};
}

FrameSource dense_source(const Tensor& frame, const abi::FrameEncoding& encoding, const Sides& size) {
  const auto read = [=](size_t plane, const Expr& row, const Expr& byte) {
    if (frame.rank() == 3) return frame[{row, byte / frame.extent(2), byte % frame.extent(2)}];
    if (plane == 0) return frame[{row, byte}];
    if (encoding.format == abi::PixelFormat::nv12) return frame[{size.height + row, byte}];
    // Two rows of I420's chroma share one of the tensor's.
    const Expr line = (plane == 1 ? 0 : size.height / 2) + row;
    return frame[{size.height + line / 2, line % 2 * (size.width / 2) + byte}];
  };
  return {encoding, read};
}

Placement placement_for(const Sides& size, const Sides& picture, const PictureOptions& options) {
  if (const std::optional<Fit> fit = fit_of(options, false)) return place_picture(size, picture, *fit);
  const Expr shorter = max(min(size.height, size.width), 1);
  const Sides resized = options.resize ? Sides{options.resize->height, options.resize->width}
                                       : Sides{size.height * *options.shorter_side / shorter,
                                               size.width * *options.shorter_side / shorter};
  // Where the frame's size is a range, the ranges of `resized` are too wide to show this.
  const bool is_short = options.shorter_side && *options.shorter_side < min(picture.height, picture.width).range().min;
  if (is_short || resized.height.range().max < picture.height.range().min ||
      resized.width.range().max < picture.width.range().min)
    throw InputError("--resize leaves the frame smaller than the model's input", "give a size that covers the input");
  return place_resized(size, resized, picture);
}

/// A copy of float32 pixels, in the input's type and shape.
Tensor as_input(const Tensor& pixels, const Tensor& input, PictureLayout layout, Type type) {
  const Tensor typed = compute(pixels.shape(), [&](const Index& i) { return cast(type, pixels[i]); });
  return reshaped(layout == PictureLayout::nhwc ? transposed(typed, {0, 2, 3, 1}) : typed, input.shape());
}

/// Puts `front`, whose output is to be `input`, before the graph's nodes.
void prepend(Graph& graph, Graph front, const Tensor& input) {
  const Tensor pixels = front.outputs.front().value;
  const Origin origin = front.nodes.front().origins.front();
  if (input.type() == float16) {
    // The model widens such an input at once. Skipping the round trip keeps a GPU's frame on the GPU.
    for (Node& node : graph.nodes) {
      const Tensor& definition = node.definition;
      if (definition.is_map() && definition.shape() == input.shape() &&
          definition.stage().value == cast(float32, input[definition.stage().axes]))
        node.definition = copy_node(pixels, {}).definition;
    }
  }
  const Tensor typed = compute(input.shape(), [&](const Index& i) { return cast(input.type(), pixels[i]); });
  front.nodes.push_back({.value = input, .definition = typed, .origins = {origin}});

  for (Control& control : graph.controls) {
    control.nodes_before += front.nodes.size();
    control.checks_before += front.checks.size();
  }
  graph.nodes.insert(graph.nodes.begin(), front.nodes.begin(), front.nodes.end());
  graph.checks.insert(graph.checks.begin(), front.checks.begin(), front.checks.end());
  graph.constants.merge(front.constants);
  graph.inputs.insert(graph.inputs.end(), front.inputs.begin(), front.inputs.end());
}

}  // namespace

Placement add_frame(Graph& graph, size_t position, const Sides& picture, const FrameOptions& options,
                    bool has_pitches) {
  const Port port = graph.inputs[position];
  const Tensor& input = port.value;
  if (!input.has_fixed_shape() || (input.rank() == 4 && !input.extent(0).is(1))) {
    throw InputError(
        fmt::format("--frame gives one picture of one size, but input '{}' is {}", port.name, describe(input)),
        "fix its shape with --shape, for a batch of one");
  }
  const ExpectedInput expected = {port.name, to_element_type(input.type()), input.capacity()};
  const PictureFormat format = format_of(expected, options.picture.layout);
  const Tensor frame = placeholder("frame", uint8, shape_of_frame(options));
  const Sides size = {abi::frame_height(options.encoding.format, frame.extent(0)), frame.extent(1)};
  graph.inputs[position].value = frame;
  for (const Expr& extent : loads_in(frame.shape())) graph.inputs.push_back({"dimension", extent.tensor()});

  GraphBuilder builder;
  const FrameSource source =
      has_pitches ? pitched_source(builder, options.encoding, size) : dense_source(frame, options.encoding, size);
  const Placement placement = placement_for(size, picture, options.picture);
  const Tensor pixels = sample_frame(source, placement, picture, channel_recipes(expected, options.picture),
                                     options.picture.fill.value_or(default_fill));
  const Type type = input.type() == float16 ? float32 : input.type();
  const Definition definition = {.outputs = {as_input(pixels, input, format.layout, type)}};
  builder.add_output(port.name, builder.add(definition, {"frame", "Frame"}).front());
  prepend(graph, std::move(builder).finish(), input);
  return placement;
}

}  // namespace kiln
