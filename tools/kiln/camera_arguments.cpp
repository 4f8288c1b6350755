#include "tools/kiln/camera_arguments.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iostream>
#include <system_error>

#include "driver/inputs/class_names.h"
#include "driver/inputs/picture_format.h"
#include "driver/metadata.h"
#include "graph/onnx/import.h"
#include "support/text.h"
#include "tools/kiln/commands.h"

namespace kiln::cli {
namespace {

PictureSize frame_size(const std::vector<int64_t>& sides, const abi::FormatLayout& layout) {
  if (std::ranges::min(sides) < least_frame_side || std::ranges::max(sides) > most_frame_side)
    throw UsageError("--frame: a side is out of range",
                     fmt::format("keep both from {} to {}", least_frame_side, most_frame_side));
  if (sides[0] % layout.height_step() != 0 || sides[1] % layout.width_step() != 0) {
    throw UsageError(fmt::format("--frame: {} cannot be {}x{}", layout.name, sides[0], sides[1]),
                     layout.height_step() > 1 ? "give an even height and width" : "give an even width");
  }
  return {sides[0], sides[1]};
}

void settle_frame(CameraArguments& camera, const PictureOptions& picture) {
  FrameOptions& frame = camera.frame.value();
  const abi::FormatLayout& layout = abi::layout_of(frame.encoding.format);
  if (!layout.is_yuv() && (camera.matrix || camera.range))
    throw no_effect(camera.matrix ? "--yuv-matrix" : "--yuv-range", fmt::format("on a frame of {}", layout.name));
  if (picture.interpolation) throw no_effect("--interpolation", "on a frame, which is always sampled bilinearly");
  if (picture.crop) throw no_effect("--crop", "on a frame", "use --fit crop or --resize, and --shape for an open size");
  frame.encoding.matrix = camera.matrix.value_or(abi::YuvMatrix::bt601);
  frame.encoding.range = camera.range.value_or(abi::YuvRange::limited);
  frame.picture = picture;
  frame.picture.fit = fit_of(picture, camera.keeps_proportions);
  // Video tools write the width first, and a frame with its sides swapped has just as many bytes.
  if (frame.size.height > frame.size.width) {
    std::cerr << fmt::format("note: the frame is {} high and {} wide; --frame takes the height first\n",
                             frame.size.height, frame.size.width);
  }
}

DetectOptions detection_for(const CameraArguments& camera, const std::optional<ExportedDetector>& exported) {
  if (!camera.head && !exported) {
    throw InputError("--detect auto: the model's metadata are not those of an Ultralytics detector",
                     "name its family: yolov5, yolov8, yolox or ssd, or `model` if it has its own NMS");
  }
  DetectOptions options{.head = camera.head ? *camera.head : exported->head};
  if (exported && exported->head == options.head) options.classes = exported->classes;
  const std::string where = fmt::format("with --detect {}", name_of(options.head));
  const bool is_ssd = options.head == DetectorHead::ssd;
  if (options.head == DetectorHead::model && camera.most_overlap)
    throw no_effect("--iou", "on a model that does its own NMS, or needs none");
  if (const std::string option = camera.box_layout_option();
      !option.empty() && !is_ssd && options.head != DetectorHead::model)
    throw no_effect(option, where);
  if (camera.least_score >= 1 && !is_ssd && options.head != DetectorHead::model)
    throw UsageError("--min-score: no box can score more than 1", "give a fraction, such as 0.25");
  options.outputs = {camera.box_outputs, camera.box_format.value_or(BoxFormat::xyxy),
                     camera.are_fractions.value_or(is_ssd)};
  DetectionLimits& limits = options.limits;
  limits = {camera.least_score.value_or(limits.least_score), camera.most_overlap.value_or(limits.most_overlap),
            camera.most_boxes};
  return options;
}

void refuse_detection_options(const CameraArguments& camera) {
  const char* const where = camera.is_run ? "without --boxes or --detect" : "without --detect";
  if (camera.most_overlap) throw no_effect("--iou", "without --detect");
  if (camera.most_boxes) throw no_effect("--max-boxes", "without --detect");
  if (camera.draws_boxes) return;
  if (const std::string option = camera.box_layout_option(); !option.empty()) throw no_effect(option, where);
}

/// An export with open sides works only on multiples of its stride, so it gets the size that it was made for.
void use_exported_size(ModelArgument& model, PictureSize size) {
  const auto is_picture_source = [](const std::string& text) {
    const InputArgument argument = parse_input_argument(text);
    std::error_code ignored;
    return text == "-" || std::filesystem::is_directory(argument.path, ignored) || has_picture({argument});
  };
  const PictureOptions& picture = model.inputs.picture;
  const bool is_decided = !model.shapes.empty() || picture.resize || picture.shorter_side || picture.crop ||
                          (!model.camera.frame && !std::ranges::all_of(model.inputs.files, is_picture_source));
  if (is_decided) return;
  const std::vector<DeclaredInput> inputs = declared_inputs(model.path);
  if (inputs.size() != 1 || inputs[0].shape.size() != 4) return;
  const std::vector<int64_t>& shape = inputs[0].shape;
  if (shape[1] < 0 || shape[2] >= 0 || shape[3] >= 0) return;
  model.shapes.push_back(
      parse_named_shape(fmt::format("{}:1x{}x{}x{}", inputs[0].name, shape[1], size.height, size.width)));
}

}  // namespace

std::string CameraArguments::box_layout_option() const {
  if (!box_outputs.empty()) return "--box-outputs";
  if (box_format) return "--box-format";
  if (are_fractions) return *are_fractions ? "--box-fractions" : "--box-pixels";
  return "";
}

FrameOptions parse_frame(std::string_view text) {
  const size_t start = text.rfind('=') + 1;  // 0 if there is no name.
  const size_t colon = text.find(':', start);
  const auto* const layout =
      std::ranges::find(abi::format_layouts, text.substr(start, colon - start), &abi::FormatLayout::name);
  const auto malformed = [&] {
    return UsageError(fmt::format("--frame: '{}' is not a format, a height and a width", text),
                      fmt::format("write it as nv12:1080x1920, or nv12:480..1080x640..1920; the formats are {}",
                                  fmt::join(transformed(abi::format_layouts, &abi::FormatLayout::name), ", ")));
  };
  if (colon == std::string_view::npos || layout == abi::format_layouts.end()) throw malformed();
  NamedShape sides;
  try {
    sides = parse_named_shape(text.substr(start));
  } catch (const UsageError&) {
    throw malformed();
  }
  if (sides.shape.size() != 2 || sides.name != layout->name) throw malformed();
  return {.input = std::string(text.substr(0, start > 0 ? start - 1 : 0)),
          .encoding = {layout->format},
          .size = frame_size(sides.shape, *layout),
          .least_size = frame_size(sides.least, *layout)};
}

std::vector<std::string> parse_labels(const std::string& text) {
  // A lone word is the name of one class, unless it is spelt like a file's.
  const bool looks_like_path = text.find(',') == std::string::npos && text.find_first_of("./") != std::string::npos;
  std::error_code ignored;
  return looks_like_path || std::filesystem::is_regular_file(text, ignored) ? read_class_names(text)
                                                                            : split_at(text, ',');
}

void settle_camera(ModelArgument& model) {
  CameraArguments& camera = model.camera;
  const bool is_compiled = is_module(model.path);
  const bool is_problem = names_problems(model);
  const auto refuse = [&](const char* option) {
    if (is_compiled) refuse_for_module(option, model.path);
    if (is_problem) throw no_effect(option, "on a problem string");
  };
  if (camera.frame) refuse("--frame");
  if (camera.detects) refuse("--detect");
  if (camera.most_overlap) refuse("--iou");
  if (camera.most_boxes) refuse("--max-boxes");
  if (!camera.labels.empty() && (is_problem || !camera.is_run)) refuse("--labels");
  if (camera.draws_boxes && is_problem) refuse("--boxes");

  const auto exported = exported_detector(is_compiled || is_problem ? Metadata() : read_metadata(model.path));
  const bool is_recognised =
      camera.draws_boxes && exported && model.outputs.empty() && camera.box_layout_option().empty();
  if (camera.detects || is_recognised) {
    camera.detection = detection_for(camera, exported);
    camera.detection->layout = model.inputs.picture.layout;
  } else {
    refuse_detection_options(camera);
    if (camera.least_score && (is_problem || !camera.is_run)) throw no_effect("--min-score", "without --detect");
    if (camera.draws_boxes && camera.frame)
      throw UsageError("--boxes needs --detect where there is a --frame", "add --detect model, if it has its own NMS");
  }
  camera.keeps_proportions = camera.draws_boxes || camera.detection || exported;
  if (exported && exported->size) use_exported_size(model, *exported->size);
  if (camera.frame) settle_frame(camera, model.inputs.picture);
}

}  // namespace kiln::cli
