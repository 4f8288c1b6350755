#include "driver/camera/add_camera.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "driver/camera/add_detection.h"
#include "driver/camera/add_frame.h"
#include "driver/inputs/conversion.h"
#include "driver/inputs/picture_format.h"
#include "driver/run/detection.h"
#include "support/error.h"

namespace kiln {

std::string_view name_of(DetectorHead head) {
  constexpr auto names = std::to_array<std::string_view>({"yolov5", "yolov8", "yolox", "ssd", "model"});
  return names.at(static_cast<size_t>(head));
}

std::optional<abi::Frame> add_camera(Graph& graph, const CameraOptions& options, int64_t labels, bool has_pitches) {
  const auto& [frame, detection] = options;
  if (!frame && !detection) return std::nullopt;
  const auto inputs = transformed(graph.inputs, [](const Port& port) {
    return ExpectedInput{port.name, to_element_type(port.value.type()), port.value.capacity()};
  });
  const std::optional<PictureLayout> layout = frame ? frame->picture.layout : detection->layout;
  const size_t position = find_picture_input(inputs, frame ? frame->input : "", layout);
  const PictureLayout found = format_of(inputs[position], layout).layout;
  const Shape& shape = graph.inputs[position].value.shape();
  const size_t height = shape.size() - (found == PictureLayout::nchw ? 2 : 3);
  const Sides picture = {shape[height], shape[height + 1]};

  const Placement placement =
      frame ? add_frame(graph, position, picture, *frame, has_pitches) : place_picture(picture, picture, Fit::stretch);
  try {
    if (detection) add_detection(graph, picture, placement, *detection, labels);
  } catch (const InputError& error) {
    throw error.within(fmt::format("--detect {}", name_of(detection->head)));
  }
  // Controls count the nodes before them, so there each basic block drops its own.
  if (graph.controls.empty()) remove_dead_nodes(graph);
  if (!frame) return std::nullopt;
  return abi::Frame{static_cast<uint32_t>(position), frame->encoding, has_pitches ? 1U : 0U};
}

Metadata describe_camera(const CameraOptions& options) {
  Metadata keys;
  if (options.frame) keys.emplace_back(fit_key, name_of(fit_of(options.frame->picture, false).value_or(Fit::crop)));
  if (const auto& detection = options.detection) {
    keys.emplace_back(detect_key, name_of(detection->head));
    keys.emplace_back(least_score_key, fmt::format("{}", detection->limits.least_score));
    if (detection->head != DetectorHead::model)
      keys.emplace_back("kiln.iou", fmt::format("{}", detection->limits.most_overlap));
  }
  return keys;
}

}  // namespace kiln
