#include "ops/operators/checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "ir/array.h"
#include "ir/printer.h"
#include "ops/extents.h"
#include "ops/operators/reducer.h"
#include "ops/operators/views.h"

namespace kiln {
namespace {

constexpr const char* malformed_remedy =
    "check the shapes of the inputs; if they are right, the model is invalid and must be exported again";

}  // namespace

InputError malformed(const std::string& cause) { return {cause, malformed_remedy}; }

void require_well_formed(Call& call, const Expr& rule, const std::string& cause) {
  if (rule.is(0)) throw malformed(cause);
  call.require(rule, cause,
               is_open(rule) ? "give the inputs a size that the model takes, such as a multiple of its greatest stride"
                             : malformed_remedy);
}

Tensor shaped_input(Call& call, size_t position, Type type, const Shape& shape) {
  const Tensor given = call.input(position, type);
  expect(call, same_shape(given.shape(), shape), "input {} is {}, but must have the shape {}", position,
         describe(given), describe(shape));
  return fitted(given, shape);
}

Tensor ranked_input(Call& call, size_t position, Types allowed, size_t rank) {
  Tensor given = call.input(position, allowed);
  expect(given.rank() == rank, "input {} is {}, but must have {} dimensions", position, describe(given), rank);
  return given;
}

void require_everywhere(Call& call, const Shape& shape, const std::function<Expr(const Index&)>& rule,
                        std::string cause, std::string remedy) {
  const Reducer everything(shape, axis_range(0, shape.size()), false);
  const Tensor any_breach = everything.reduce(Combiner::max, [&](const Index& i) { return cast(int32, !rule(i)); });
  call.require(any_breach[{}] < 1, std::move(cause), std::move(remedy));
}

std::string describe(const std::vector<Expr>& list) {
  std::vector<std::string> entries;
  for (const Expr& entry : list) {
    const std::optional<int64_t> known = entry.as_integer();
    entries.push_back(known ? std::to_string(*known) : "?");
  }
  return fmt::format("[{}]", fmt::join(entries, ","));
}

void check_shape(std::span<const int64_t> extents) {
  if (extents.size() > max_rank) {
    throw InputError(fmt::format("a tensor has {} dimensions, and the limit is {}", extents.size(), max_rank),
                     "merge some of them with Reshape");
  }
  int64_t room = max_tensor_elements;
  for (const int64_t extent : extents) {
    expect(extent >= 0, "the shape {} has a negative dimension", to_string(extents));
    room /= std::max<int64_t>(extent, 1);
  }
  if (room == 0) {
    throw InputError(fmt::format("the shape {} is too large: the limit is 2^40 elements", to_string(extents)),
                     "use smaller inputs");
  }
}

Shape checked_shape(Call& call, const std::vector<Expr>& sizes) {
  check_shape(transformed(sizes, [](const Expr& size) { return size.as_integer().value_or(1); }));
  Shape shape;
  Expr is_natural = truth(true);
  Expr fits = truth(true);
  for (const Expr& size : sizes) {
    shape.push_back(as_extent(size));
    is_natural = is_natural && 0 <= size;
    fits = fits && size <= shape.back().range().max;
  }
  expect(call, is_natural, "the shape {} has a negative dimension", describe(sizes));
  call.require(fits, fmt::format("the shape {} has a dimension beyond the limit of 2^30", describe(sizes)),
               "check the values that it is computed from");
  return shape;
}

void check_magnitudes(std::span<const int64_t> values, std::string_view what) {
  for (const int64_t value : values) {
    expect(-max_tensor_elements <= value && value <= max_tensor_elements, "{} is too large for {}", value, what);
  }
}

size_t checked_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  expect(-count <= axis && axis < count, "axis {} does not exist in a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

std::vector<size_t> checked_axes(std::span<const int64_t> axes, size_t rank) {
  std::vector<size_t> result;
  for (const int64_t axis : axes) {
    result.push_back(checked_axis(axis, rank));
    expect(std::ranges::count(result, result.back()) == 1, "axis {} is listed twice", result.back());
  }
  return result;
}

ExtentNeeded::ExtentNeeded(Expr needed)
    : InputError(
          is_open(needed)
              ? InputError("a dimension that this operator needs at compile time follows from a range in --shape",
                           "give that dimension of the input one size")
              : InputError("a dimension that this operator needs at compile time depends on data",
                           "pad the tensor to a fixed size before this node")),
      extent(std::move(needed)) {}

Expr fixed_or_open_extent(const Expr& extent) {
  if (!is_fixed_or_open({extent})) throw ExtentNeeded(extent);
  return extent;
}

int64_t fixed_extent(const Expr& extent) {
  if (const auto value = extent.as_integer()) return *value;
  throw ExtentNeeded(extent);
}

std::vector<int64_t> fixed_extents(const Shape& shape) { return transformed(shape, fixed_extent); }

}  // namespace kiln
