#include "driver/boxes/box_outputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <span>
#include <string_view>

#include "support/error.h"
#include "support/ranges.h"

namespace kiln {
namespace {

using OutputTest = std::function<bool(const OutputShape&)>;

/// The length of a list whose other dimensions are 1.
std::optional<int64_t> length_of_list(std::span<const int64_t> shape) {
  const auto is_long = [](int64_t extent) { return extent != 1; };
  if (std::ranges::count_if(shape, is_long) > 1) return std::nullopt;
  const auto longest = std::ranges::find_if(shape, is_long);
  return longest == shape.end() ? 1 : *longest;
}

bool holds_boxes(const OutputShape& output) {
  const std::span<const int64_t> shape = output.shape;
  return shape.size() >= 2 && (shape.back() == 4 || shape.back() == 6) &&
         length_of_list(shape.first(shape.size() - 2)) == 1;
}

class OutputChooser {
 public:
  OutputChooser(const std::vector<OutputShape>& outputs, const std::vector<std::string>& names)
      : outputs_(outputs), names_(names) {
    if (names.size() > 3)
      throw error(fmt::format("{} outputs are named, but a box has only three parts", names.size()));
  }

  [[nodiscard]] size_t boxes() const {
    // The scores of four boxes may look like one box, but they have a dimension less.
    size_t rank = 0;
    for (const OutputShape& output : outputs_) {
      if (holds_boxes(output)) rank = std::max(rank, output.shape.size());
    }
    const auto found =
        choose(0, "boxes", holds_boxes, [&](const OutputShape& output) { return output.shape.size() == rank; });
    if (!found) throw error("no output has the shape of boxes, [n,4] or [n,6]");
    return *found;
  }

  [[nodiscard]] std::optional<size_t> list(size_t position, std::string_view role, const OutputShape& boxes,
                                           bool is_float) const {
    const size_t rank = boxes.shape.size();
    const auto fits = [&](const OutputShape& output) {
      return output.shape.size() <= rank && length_of_list(output.shape) == boxes.shape[rank - 2];
    };
    return choose(position, role, fits, [&](const OutputShape& output) {
      return output.type.is_float() == is_float && output.shape.size() + 1 == rank;
    });
  }

  /// Boxes with a score for each class beside them have not been through NMS.
  void refuse_raw_head(const OutputShape& boxes) const {
    const auto has_class_scores = [&](const OutputShape& output) {
      return &output != &boxes && output.type.is_float() && output.shape.size() == boxes.shape.size() &&
             std::equal(boxes.shape.begin(), boxes.shape.end() - 1, output.shape.begin()) && output.shape.back() > 1;
    };
    if (names_.empty() && boxes.shape.size() == 3 && boxes.shape.back() == 4 &&
        std::ranges::any_of(outputs_, has_class_scores))
      throw error("the boxes seem to have a score for each class, as before NMS, which --detect ssd reads");
  }

 private:
  [[nodiscard]] std::optional<size_t> choose(size_t position, std::string_view role, const OutputTest& fits,
                                             const OutputTest& is_likely) const {
    if (!names_.empty())
      return position < names_.size() ? std::optional(named(names_[position], role, fits)) : std::nullopt;
    std::optional<size_t> found;
    for (size_t index = 0; index < outputs_.size(); ++index) {
      if (!fits(outputs_[index]) || !is_likely(outputs_[index])) continue;
      if (found) throw error(fmt::format("several outputs could be the {}", role));
      found = index;
    }
    return found;
  }

  [[nodiscard]] size_t named(const std::string& name, std::string_view role, const OutputTest& fits) const {
    const auto found = std::ranges::find(outputs_, name, &OutputShape::name);
    if (found == outputs_.end()) throw error(fmt::format("the model has no output '{}'", name));
    if (!fits(*found)) throw error(fmt::format("output '{}' does not have the shape of the {}", name, role));
    return found - outputs_.begin();
  }

  [[nodiscard]] InputError error(const std::string& cause) const {
    const auto described = transformed(outputs_, [](const OutputShape& output) {
      const auto extents = transformed(
          output.shape, [](int64_t extent) { return extent == OutputShape::varying ? "?" : std::to_string(extent); });
      return fmt::format("{} {}[{}]", output.name, to_string(output.type), fmt::join(extents, ","));
    });
    return {cause, fmt::format("give --box-outputs BOXES[,SCORES[,CLASSES]], or compile a model that has no NMS with "
                               "--detect and its family; the outputs are {}",
                               fmt::join(described, ", "))};
  }

  const std::vector<OutputShape>& outputs_;
  const std::vector<std::string>& names_;
};

}  // namespace

BoxRoles find_box_outputs(const std::vector<OutputShape>& outputs, const std::vector<std::string>& names) {
  const OutputChooser chooser(outputs, names);
  const size_t boxes = chooser.boxes();
  const std::optional<size_t> scores = chooser.list(1, "scores", outputs[boxes], true);
  if (!scores) chooser.refuse_raw_head(outputs[boxes]);
  return {boxes, scores, chooser.list(2, "classes", outputs[boxes], false)};
}

}  // namespace kiln
