#include "driver/camera/add_detection.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "driver/boxes/box_outputs.h"
#include "graph/builder.h"
#include "ir/printer.h"
#include "support/error.h"

namespace kiln {
namespace {

/// A model's outputs, with any that it narrows to float16 as they were before.
std::vector<Port> unrounded_outputs(const Graph& graph) {
  const Uses uses(graph);
  std::vector<Port> outputs = graph.outputs;
  for (Port& port : outputs) {
    while (port.value.type() == float16) {
      const std::optional<size_t> producer = uses.producer(port.value);
      const Tensor stage = producer ? graph.nodes[*producer].definition : port.value;
      const std::vector<Tensor> sources = stage.is_map() ? inputs_of(stage) : std::vector<Tensor>();
      const Tensor half = port.value;
      const bool is_same = sources.size() == 1 && sources[0].shape() == half.shape() &&
                           stage.stage().value == cast(float16, sources[0][stage.stage().axes]);
      port.value = is_same ? sources[0] : compute(half.shape(), [&](const Index& i) { return cast(float32, half[i]); });
    }
  }
  return outputs;
}

std::string list_outputs(const std::vector<Port>& outputs) {
  const auto entries = transformed(outputs, [](const Port& port) { return port.name + " " + describe(port.value); });
  return fmt::format("the outputs are {}", fmt::join(entries, ", "));
}

/// The outputs that could have a row or a column for each anchor.
std::vector<Port> heads_among(std::vector<Port> outputs) {
  std::erase_if(outputs, [](const Port& port) { return port.value.rank() != 3 || !port.value.type().is_float(); });
  return outputs;
}

Tensor only_head(const std::vector<Port>& outputs) {
  const std::vector<Port> heads = heads_among(outputs);
  if (heads.size() == 1) return heads.front().value;
  throw InputError(fmt::format("it needs one output of three dimensions, but {}", list_outputs(outputs)),
                   "name the detector's own family, or choose the output with --outputs");
}

/// The boxes and the scores.
std::pair<Tensor, Tensor> ssd_outputs(const std::vector<Port>& outputs, const std::vector<std::string>& names) {
  std::vector<Port> heads = heads_among(outputs);
  const auto is_boxes = [](const Port& port) { return port.value.extent(2).is(4); };
  if (names.empty() && heads.size() == 2 && is_boxes(heads[0]) != is_boxes(heads[1])) {
    std::ranges::partition(heads, is_boxes);
    return {heads[0].value, heads[1].value};
  }
  const auto found =
      transformed(names, [&](const std::string& name) { return std::ranges::find(heads, name, &Port::name); });
  if (found.size() == 2 && std::ranges::count(found, heads.end()) == 0) return {found[0]->value, found[1]->value};
  throw InputError("it cannot tell the boxes [1,anchors,4] and the scores [1,anchors,classes]",
                   "give --box-outputs BOXES,SCORES; " + list_outputs(outputs));
}

Proposals proposals_of(const std::vector<Port>& outputs, const Sides& picture, const DetectOptions& options) {
  if (options.head == DetectorHead::yolov5) return yolov5_proposals(only_head(outputs), options.classes);
  if (options.head == DetectorHead::yolov8) return yolov8_proposals(only_head(outputs), options.classes);
  if (options.head == DetectorHead::yolox) return yolox_proposals(only_head(outputs), picture);
  const auto [boxes, scores] = ssd_outputs(outputs, options.outputs.names);
  Proposals proposals = ssd_proposals(boxes, scores, options.outputs.format);
  if (options.outputs.are_fractions)
    proposals.box = [picture, box = proposals.box](const Expr& anchor) { return in_pixels(box(anchor), picture); };
  return proposals;
}

/// A list that is longer or shorter than the head would give boxes the names of other classes.
Proposals with_all_named(Proposals proposals, int64_t labels) {
  const int64_t classes = proposals.first_class + proposals.classes;
  if (labels == 0 || labels == classes) return proposals;
  const char* const background = proposals.first_class > 0 ? ", the background first" : ", and none for a background";
  throw InputError(fmt::format("the output has scores for {} class(es), but {} are named", classes, labels),
                   fmt::format("check the family, or give --labels a name for each class{}", background));
}

/// An export for masks or poses has further numbers after each box's six.
std::vector<Port> without_masks_or_poses(const std::vector<Port>& outputs) {
  constexpr int64_t box_columns = 6;
  std::vector<Port> heads = heads_among(outputs);
  if (heads.size() != 1 || heads[0].value.capacity(2) <= box_columns) return outputs;
  const Tensor rows = heads[0].value;
  heads[0].value = compute({rows.extent(0), rows.extent(1), box_columns}, [&](const Index& i) { return rows[i]; });
  return heads;
}

/// A float32 from a list whose other dimensions are 1, or 0 beyond its end.
Expr entry_of(const Tensor& list, const Expr& row) {
  const auto index = transformed(list.shape(), [&](const Expr& extent) { return extent.is(1) ? Expr(0) : row; });
  return cast(float32, list.read_or(index, 0));
}

BoxList own_boxes(const std::vector<Port>& outputs, const Sides& picture, const BoxOutputs& options) {
  const auto shapes = transformed(outputs, [](const Port& port) {
    return OutputShape{port.name, port.value.type(), transformed(port.value.shape(), [](const Expr& extent) {
                         return extent.as_integer().value_or(OutputShape::varying);
                       })};
  });
  const BoxRoles roles = find_box_outputs(shapes, options.names);
  const Tensor boxes = outputs[roles.boxes].value;
  const auto column = [boxes](const Expr& row, int64_t k) {
    Index index(boxes.rank() - 2, 0);
    index.insert(index.end(), {row, k});
    return cast(float32, boxes[index]);
  };
  const auto field = [&](std::optional<size_t> list, int64_t k, double fallback) -> std::function<Expr(const Expr&)> {
    if (list) return [values = outputs[*list].value](const Expr& row) { return entry_of(values, row); };
    if (boxes.shape().back().is(6)) return [=](const Expr& row) { return column(row, k); };
    return [=](const Expr&) { return constant(float32, fallback); };
  };
  const auto box = [=](const Expr& row) {
    const Corners corners = corners_of(options.format, [&](int64_t k) { return column(row, k); });
    return options.are_fractions ? in_pixels(corners, picture) : corners;
  };
  return {boxes.extent(boxes.rank() - 2), box, field(roles.scores, 4, 1), field(roles.classes, 5, 0)};
}

BoxList boxes_of(const std::vector<Port>& outputs, const Sides& picture, const DetectOptions& options, int64_t labels) {
  if (options.head != DetectorHead::model) {
    const Proposals proposals = with_all_named(proposals_of(outputs, picture, options), labels);
    return suppress_proposals(proposals, picture, options.limits);
  }
  const bool is_export = options.classes && options.outputs.names.empty();
  return rank_boxes(own_boxes(is_export ? without_masks_or_poses(outputs) : outputs, picture, options.outputs),
                    options.limits);
}

}  // namespace

void add_detection(Graph& graph, const Sides& picture, const Placement& placement, const DetectOptions& options,
                   int64_t labels) {
  const std::vector<Port> outputs = unrounded_outputs(graph);
  const BoxList boxes = boxes_of(outputs, picture, options, labels);
  GraphBuilder builder;
  const Definition definition = {.outputs = {detection_rows(boxes, placement)}};
  builder.add_output("detections", builder.add(definition, {"detect", "Detect"}).front());
  Graph back = std::move(builder).finish();
  graph.nodes.insert(graph.nodes.end(), back.nodes.begin(), back.nodes.end());
  graph.constants.merge(back.constants);
  graph.outputs = std::move(back.outputs);
}

}  // namespace kiln
