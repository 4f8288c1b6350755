#include "ops/camera/heads.h"

#include <fmt/format.h>

#include <string_view>

#include "ir/printer.h"
#include "support/error.h"

namespace kiln {
namespace {

constexpr int64_t box_numbers = 4;

/// The classes of a head whose `axis` has `leading` other numbers first.
int64_t classes_in(const Tensor& head, size_t axis, int64_t leading, std::optional<int64_t> known,
                   std::string_view wanted) {
  const bool is_one_picture = head.rank() == 3 && head.extent(0).is(1) && head.type() == float32;
  const int64_t room = is_one_picture ? head.extent(axis).as_integer().value_or(0) - leading : 0;
  // Thousands of classes at fewer anchors are another family's head, whose axes are the other way round.
  // So are more classes than are known, unless the rest could be masks or key points.
  constexpr int64_t many_classes = 500;
  const bool is_transposed = room > known.value_or(many_classes) && room > head.capacity(3 - axis);
  if (room < known.value_or(1) || is_transposed || head.element_capacity() == 0) {
    throw InputError(fmt::format("the output is {}, but must be float32{}", describe(head), wanted),
                     "name the detector's own family with --detect, and export it for a batch of one");
  }
  return known.value_or(room);
}

/// An anchor's cell in the grids that lie one after another, finest first.
struct GridCell {
  Expr x;
  Expr y;
  Expr stride;
};

GridCell grid_cell(const Expr& anchor, const Sides& picture, int64_t stride, int64_t last_stride) {
  const Expr columns = picture.width / stride;
  GridCell here = {anchor % columns, anchor / columns, stride};
  if (stride == last_stride) return here;
  const Expr cells = columns * (picture.height / stride);
  const GridCell later = grid_cell(anchor - cells, picture, 2 * stride, last_stride);
  const Expr is_here = anchor < cells;
  return {select(is_here, here.x, later.x), select(is_here, here.y, later.y),
          select(is_here, here.stride, later.stride)};
}

}  // namespace

Corners corners_of(BoxFormat format, const std::function<Expr(int64_t)>& number) {
  const Corners given = {number(0), number(1), number(2), number(3)};
  const auto& [a, b, c, d] = given;
  if (format == BoxFormat::cxcywh) return {a - c * 0.5, b - d * 0.5, a + c * 0.5, b + d * 0.5};
  return format == BoxFormat::xyxy ? given : Corners{b, a, d, c};
}

Corners in_pixels(const Corners& fractions, const Sides& picture) {
  const Expr height = cast(float32, picture.height);
  const Expr width = cast(float32, picture.width);
  return {fractions[0] * width, fractions[1] * height, fractions[2] * width, fractions[3] * height};
}

Proposals yolov8_proposals(const Tensor& head, std::optional<int64_t> classes) {
  const int64_t count = classes_in(head, 1, box_numbers, classes, "[1, 4 + classes, anchors]");
  return {
      .anchors = head.extent(2),
      .classes = count,
      .box =
          [head](const Expr& anchor) {
            return corners_of(BoxFormat::cxcywh, [&](int64_t k) { return head[{0, k, anchor}]; });
          },
      .score = [head](const Expr& anchor, const Expr& category) { return head[{0, box_numbers + category, anchor}]; }};
}

Proposals yolov5_proposals(const Tensor& head, std::optional<int64_t> classes) {
  constexpr int64_t leading = box_numbers + 1;
  const int64_t count = classes_in(head, 2, leading, classes, "[1, anchors, 5 + classes]");
  return {.anchors = head.extent(1),
          .classes = count,
          .box =
              [head](const Expr& anchor) {
                return corners_of(BoxFormat::cxcywh, [&](int64_t k) { return head[{0, anchor, k}]; });
              },
          .score = [head](const Expr& anchor, const Expr& category) { return head[{0, anchor, leading + category}]; },
          .objectness = [head](const Expr& anchor) { return head[{0, anchor, box_numbers}]; }};
}

Proposals yolox_proposals(const Tensor& head, const Sides& picture) {
  constexpr int64_t first_stride = 8;
  constexpr int64_t most_stride = 64;
  Proposals proposals = yolov5_proposals(head, std::nullopt);
  const int64_t anchors = head.capacity(1);
  int64_t cells = 0;
  int64_t last_stride = first_stride / 2;
  while (cells < anchors && last_stride < most_stride) {
    last_stride *= 2;
    cells += (picture.height.range().max / last_stride) * (picture.width.range().max / last_stride);
  }
  if (cells != anchors) {
    throw InputError(fmt::format("the output has {} anchors, which are not the cells of YOLOX's grids", anchors),
                     "name the detector's own family");
  }
  proposals.box = [=](const Expr& anchor) {
    const GridCell cell = grid_cell(anchor, picture, first_stride, last_stride);
    return corners_of(BoxFormat::cxcywh, [&](int64_t k) {
      const Expr raw = head[{0, anchor, k}];
      return (k < 2 ? raw + cast(float32, k == 0 ? cell.x : cell.y) : exp(raw)) * cast(float32, cell.stride);
    });
  };
  return proposals;
}

Proposals ssd_proposals(const Tensor& boxes, const Tensor& scores, BoxFormat format) {
  const int64_t count = classes_in(scores, 2, 1, std::nullopt, "[1, anchors, 1 + classes]");
  if (boxes.type() != float32 || boxes.capacity() != std::vector<int64_t>{1, scores.capacity(1), box_numbers}) {
    throw InputError(fmt::format("the boxes are {}, but the scores are {}", describe(boxes), describe(scores)),
                     "give boxes of float32[1, anchors, 4]");
  }
  return {
      .anchors = min(scores.extent(1), boxes.extent(1)),
      .classes = count,
      .first_class = 1,
      .box = [=](const Expr& anchor) { return corners_of(format, [&](int64_t k) { return boxes[{0, anchor, k}]; }); },
      .score = [scores](const Expr& anchor, const Expr& category) { return scores[{0, anchor, 1 + category}]; }};
}

}  // namespace kiln
