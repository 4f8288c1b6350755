// Resize and Upsample: from their attributes and inputs to the axes that change.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "ir/printer.h"
#include "ops/extents.h"
#include "ops/operators/checks.h"
#include "ops/operators/families.h"
#include "ops/operators/resample.h"
#include "ops/operators/views.h"

namespace kiln {
namespace {

/// Single precision places every half pixel exactly up to here.
constexpr int64_t max_resized_extent = 1 << 22;

/// What is known now is worked out in double precision. Kernels use single precision, which every device has.
Type coordinate_type(const std::vector<Expr>& numbers) {
  return std::ranges::all_of(numbers, [](const Expr& number) { return number.op() == Op::constant; }) ? float64
                                                                                                      : float32;
}

void add_axis(Call& call, ResizedAxes& axes, size_t dimension, ResizedAxis axis) {
  if (axis.is_unchanged()) return;
  expect(call, axis.outputs <= max_resized_extent, "dimension {} would be resized to more than 2^22", dimension);
  axis.outputs = checked_shape(call, {min(axis.outputs, max_resized_extent)})[0];
  expect(call, axis.inputs > 0 || equal(axis.outputs, 0), "dimension {} is empty, so it cannot be enlarged", dimension);
  axes.emplace(dimension, axis);
}

ResizedAxes axes_from_scales(Call& call, const Tensor& x, const std::vector<size_t>& dimensions,
                             const std::vector<double>& scales) {
  expect(scales.size() == dimensions.size(), "there are {} scales for {} axes", scales.size(), dimensions.size());
  ResizedAxes axes;
  for (size_t k = 0; k < dimensions.size(); ++k) {
    const Expr scale = constant(float32, scales[k]);
    expect((scale > 0).is(1), "a scale is {}, but must be positive", static_cast<float>(scales[k]));
    if (equal(scale, 1).is(1)) continue;
    const Expr& inputs = x.extent(dimensions[k]);
    const Expr length = cast(float32, inputs) * scale;
    const Expr most_outputs = cast(int64, cast(float32, inputs.range().max) * scale);
    const Expr outputs = whole_number(floor(length)).value_or(clamp(cast(int64, length), 0, most_outputs));
    add_axis(call, axes, dimensions[k], {inputs, outputs, cast(coordinate_type({inputs}), length), scale});
  }
  return axes;
}

/// The scale that all the axes share if the aspect ratio is kept.
double common_ratio(const Shape& inputs, const std::vector<Expr>& sizes, std::string_view aspect_policy) {
  std::vector<double> ratios;
  for (size_t k = 0; k < sizes.size(); ++k) {
    const int64_t extent = std::max<int64_t>(fixed_extent(inputs[k]), 1);
    ratios.push_back(static_cast<double>(fixed_extent(sizes[k])) / static_cast<double>(extent));
  }
  return aspect_policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
}

/// `crop` has all the starts and then all the ends, or is empty.
ResizedAxes axes_from_sizes(Call& call, const Tensor& x, const std::vector<size_t>& dimensions,
                            std::string_view aspect_policy, const std::vector<Expr>& crop) {
  const std::vector<Expr> request = call.list_input(3);
  call.prefer_constant(3);
  expect(request.size() == dimensions.size(), "there are {} sizes for {} axes", request.size(), dimensions.size());
  const Shape sizes = checked_shape(call, request);
  const Shape inputs = transformed(dimensions, [&](const size_t d) { return x.extent(d); });

  ResizedAxes axes;
  for (size_t k = 0; k < sizes.size(); ++k) {
    ResizedAxis axis{inputs[k], sizes[k], cast(coordinate_type({inputs[k], sizes[k]}), sizes[k])};
    if (aspect_policy != "stretch") {
      const double ratio = common_ratio(inputs, sizes, aspect_policy);
      if (ratio != common_ratio({inputs[k]}, {sizes[k]}, aspect_policy)) axis.length = ratio * axis.real(inputs[k]);
      axis.outputs = cast(int64, floor(axis.length + 0.5));
    }
    if (!crop.empty()) std::tie(axis.crop_start, axis.crop_end) = std::pair(crop[k], crop[sizes.size() + k]);
    if (!axis.has_fixed_crop()) axis.length = cast(float32, axis.length);
    add_axis(call, axes, dimensions[k], axis);
  }
  return axes;
}

/// Also Resize in opset 10.
Tensor upsample(Call& call) {
  const Tensor x = call.input(0);
  const ResizeMethod method{call.choice("mode", {"nearest", "linear"})};
  const Array scales = [&] {
    if (call.opset() >= 9) return call.constant_input(1, Types::floats);
    const auto list = call.attribute<std::vector<float>>("scales");
    return Array::of_floats({std::ssize(list)}, list);
  }();
  return resample(call, x, method, axes_from_scales(call, x, axis_range(0, x.rank()), scales.reals()));
}

ResizeMethod read_method(Call& call) {
  const ResizeMethod method{
      call.choice("mode", {"nearest", "linear", "cubic"}),
      call.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                   "tf_half_pixel_for_nn", "tf_crop_and_resize", "pytorch_align_corners"}),
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      call.attribute("cubic_coeff_a", -0.75f),
      call.flag("exclude_outside"),
      call.flag("antialias"),
  };
  expect(!method.antialias || method.mode != "nearest", "antialias needs the mode linear or cubic");
  return method;
}

std::vector<Expr> read_crop(Call& call, size_t axis_count, const ResizeMethod& method) {
  const auto count = static_cast<int64_t>(2 * axis_count);
  const Tensor roi = call.input(1, Types::floats);
  expect(volume(roi.shape()).is(count), "roi is {} for {} axes", describe(roi), axis_count);
  call.prefer_constant(1);
  std::vector<Expr> crop;
  if (call.known_input(1) == nullptr && !method.antialias) {
    for (int64_t k = 0; k < count; ++k) crop.push_back(roi[unflatten(k, roi.shape())]);
    return crop;
  }
  for (const double edge : call.constant_input(1, Types::floats).reals()) {
    expect(std::abs(edge) <= max_resized_extent, "roi is out of range");
    crop.emplace_back(edge);
  }
  return crop;
}

/// ONNX's own tests align the corners before the length is rounded down, and runtimes after.
void require_whole_lengths(Call& call, const ResizedAxes& axes) {
  for (const auto& [dimension, axis] : axes) {
    call.require(axis.outputs <= 1 || axis.length - axis.real(axis.outputs) < 1e-3,
                 fmt::format("dimension {} times its scale is not whole, and runtimes disagree on what align_corners "
                             "then means",
                             dimension),
                 "give sizes instead of scales");
  }
}

Tensor resize(Call& call) {
  if (call.opset() == 10) return upsample(call);
  const Tensor x = call.input(0);
  const ResizeMethod method = read_method(call);
  const float outside_value = call.attribute("extrapolation_value", 0.0f);
  const std::string_view aspect_policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const auto listed = call.optional_attribute<Integers>("axes");
  const std::vector<size_t> dimensions = listed ? checked_axes(*listed, x.rank()) : axis_range(0, x.rank());

  // Opset 11 has no way to leave out roi or scales, so an empty tensor also means "absent".
  const auto is_given = [&](size_t position) {
    return call.has_input(position) && call.input(position).element_capacity() > 0;
  };
  const bool has_crop = is_given(1);
  const bool has_scales = is_given(2);
  expect(has_scales != is_given(3), "exactly one of scales and sizes must be given");
  if (method.coordinates != "tf_crop_and_resize") {
    const ResizedAxes axes = has_scales
                                 ? axes_from_scales(call, x, dimensions, call.constant_input(2, Types::floats).reals())
                                 : axes_from_sizes(call, x, dimensions, aspect_policy, {});
    if (method.coordinates == "align_corners") require_whole_lengths(call, axes);
    return resample(call, x, method, axes);
  }

  expect(has_crop, "tf_crop_and_resize needs roi");
  if (has_scales)
    throw InputError("runtimes disagree on the size of tf_crop_and_resize with scales", "give sizes instead");
  const std::vector<Expr> crop = read_crop(call, dimensions.size(), method);
  const ResizedAxes axes = axes_from_sizes(call, x, dimensions, aspect_policy, crop);
  return extrapolate(resample(call, x, method, axes), method, axes, outside_value);
}

}  // namespace

std::vector<Operator> resize_operators() {
  return {
      {"Resize", 10, resize,
       "Interpolated integers are rounded to the nearest, where ONNX Runtime truncates them. `tf_crop_and_resize` "
       "needs `sizes`. So does `align_corners` if a size times its scale is not whole, except in a model from PyTorch, "
       "which gets PyTorch's meaning."},
      {"Upsample", 1, upsample, "As Resize."},
  };
}

}  // namespace kiln
