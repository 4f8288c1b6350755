// Operators that write at positions taken from a tensor.

#include "ops/routines/scatter.h"

#include <fmt/format.h>

#include <optional>
#include <string>
#include <string_view>

#include "ir/printer.h"
#include "ops/extents.h"
#include "ops/indexing.h"
#include "ops/operators/checks.h"
#include "ops/operators/families.h"
#include "ops/operators/lookup.h"
#include "ops/operators/views.h"

namespace kiln {
namespace {

/// From this many elements for each index, looking up every element's update costs less than a copy and a scatter.
constexpr int64_t least_slice = 4;

std::optional<Combiner> read_reduction(Call& call, Type type) {
  const std::string_view name = call.opset() < 16   ? "none"
                                : call.opset() < 18 ? call.choice("reduction", {"none", "add", "mul"})
                                                    : call.choice("reduction", {"none", "add", "mul", "min", "max"});
  if (name == "none") return std::nullopt;
  if (name == "add") return type.is_bool() ? Combiner::max : Combiner::sum;
  if (name == "mul") return type.is_bool() ? Combiner::min : Combiner::product;
  return name == "min" ? Combiner::min : Combiner::max;
}

/// The row-major position of an index whose negative entries count from the end; -1 if it is outside the shape.
Expr position_of(Index index, const Shape& shape) {
  for (size_t d = 0; d < index.size(); ++d) {
    const Expr entry = cast(int64, index[d]);
    index[d] = select(entry < 0, entry + shape[d], entry);
  }
  const Expr is_inside = in_bounds(index, shape);
  for (size_t d = 0; d < index.size(); ++d) index[d] = clamp(index[d], 0, max(shape[d] - 1, 0));
  return select(is_inside, flatten(index, shape), -1);
}

void require_in_range(Call& call, const Tensor& positions, const Tensor& data) {
  require_everywhere(
      call, positions.shape(), [&](const Index& i) { return 0 <= positions[i]; },
      fmt::format("an index is out of range for {}", describe(data)),
      "check the indices, and the tensor that they write into");
}

std::string describe_misfit(const Tensor& data, const Tensor& indices, const Tensor& updates) {
  return fmt::format("the indices are {} and the updates {}, which do not fit {}", describe(indices), describe(updates),
                     describe(data));
}

/// Extents from data are compared only in a run, and until that is stopped the smaller of the two is safe.
Tensor cropped(const Tensor& x, const Shape& limits) {
  Shape shape = x.shape();
  for (size_t d = 0; d < shape.size(); ++d) shape[d] = lesser(shape[d], limits[d]);
  return fitted(x, shape);
}

/// The entry of `table` for an element; -1 if it has none. Apart from `axis`, a single entry serves a whole dimension.
Expr entry_for(const Tensor& table, Index index, size_t axis) {
  for (size_t d = 0; d < index.size(); ++d) index[d] = d != axis && table.capacity(d) == 1 ? 0 : index[d];
  return table.read_or(index, -1);
}

/// Scatters only the number of each slice, and leaves the elements to a plain stage, which fuses like any other.
Tensor replace_slices(const Tensor& data, const Tensor& positions, const Tensor& updates, size_t axis) {
  const Shape places = with(positions.shape(), axis, data.extent(axis));
  const Tensor untouched = compute(places, [](const Index&) { return Expr(-1); });
  const Tensor numbers = compute(positions.shape(), [&](const Index& i) { return i[axis]; });
  const Tensor sources = scatter(untouched, positions, numbers, axis, std::nullopt);
  return compute(data.shape(), [&](const Index& i) {
    const Index update = with(i, axis, entry_for(sources, i, axis));
    const Expr is_replaced = in_bounds(update, updates.shape());
    return select(is_replaced, load(updates, update, is_replaced), data[i]);
  });
}

/// `positions` has an extent of 1 where a slice of updates shares one position.
Tensor scatter_slices(Call& call, const Tensor& data, const Tensor& positions, const Tensor& updates, size_t axis) {
  const std::optional<Combiner> combiner = read_reduction(call, data.type());
  if (updates.element_capacity() == 0) return data;
  if (!combiner && updates.element_capacity() >= least_slice * positions.element_capacity()) {
    return replace_slices(data, positions, updates, axis);
  }
  const auto position = [&](const Index& i) { return entry_for(positions, i, axis); };
  return scatter(data, compute(updates.shape(), position), updates, axis, combiner);
}

Tensor scatter_elements(Call& call) {
  const Tensor data = call.input(0);
  const Tensor indices = call.input(1, Types::indices);
  const Tensor updates = call.input(2, data.type());
  const size_t axis = checked_axis(call.attribute("axis", 0), data.rank());
  const std::string misfit = describe_misfit(data, indices, updates);
  expect(indices.rank() == data.rank() && updates.rank() == data.rank(), "{}", misfit);

  Expr fits = same_shape(indices.shape(), updates.shape());
  Shape distinct = indices.shape();
  for (size_t d = 0; d < data.rank(); ++d) {
    if (d == axis) continue;
    fits = fits && updates.extent(d) <= data.extent(d);
    if (call.repeats_along(1, d)) distinct[d] = lesser(distinct[d], 1);
  }
  expect(call, fits, "{}", misfit);

  const Tensor positions =
      compute(distinct, [&](const Index& i) { return position_of({indices[i]}, {data.extent(axis)}); }, "positions");
  if (!are_indices_within(call, {data.extent(axis)})) require_in_range(call, positions, data);
  return scatter_slices(call, data, positions, cropped(updates, with(data.shape(), axis, updates.extent(axis))), axis);
}

/// The dimensions that a tuple selects from become one axis, and so do those that list the tuples.
Tensor scatter_tuples(Call& call) {
  const Tensor data = call.input(0);
  const Tensor indices = call.input(1, Types::indices);
  const Tensor updates = call.input(2, data.type());
  const std::string misfit = describe_misfit(data, indices, updates);
  expect(indices.rank() >= 1, "{}", misfit);
  const Shape list = slice_of(indices.shape(), 0, indices.rank() - 1);
  const auto length = static_cast<size_t>(fixed_extent(indices.shape().back()));
  expect(length <= data.rank() && updates.rank() == list.size() + data.rank() - length, "{}", misfit);
  const Shape selected = slice_of(data.shape(), 0, length);
  const Shape slice = tail(data.shape(), length);
  expect(call, same_shape(updates.shape(), join(list, slice)), "{}", misfit);

  const auto position = [&](const Index& i) {
    Index tuple;
    for (int64_t k = 0; k < std::ssize(selected); ++k) tuple.push_back(indices[join(unflatten(i[0], list), {k})]);
    return position_of(tuple, selected);
  };
  const Tensor positions = compute(join({volume(list)}, Shape(slice.size(), 1)), position, "positions");
  if (!are_indices_within(call, selected)) require_in_range(call, positions, data);

  const Tensor slices = reshaped(fitted(updates, join(list, slice)), join({volume(list)}, slice));
  const Tensor flat = reshaped(data, join({volume(selected)}, slice));
  return reshaped(scatter_slices(call, flat, positions, slices, 0), data.shape());
}

/// Writes each sample's new positions into a cache of keys or values.
Tensor scatter_sequence(Call& call) {
  const Tensor cache = call.input(0);
  const size_t axis = checked_axis(call.attribute("axis", -2), cache.rank());
  expect(axis > 0, "the axis must not be the batch's");
  const Expr count = ranked_input(call, 1, Types::any, cache.rank()).extent(axis);
  const Tensor update = shaped_input(call, 1, cache.type(), with(cache.shape(), axis, count));
  const Tensor starts = call.has_input(2) ? shaped_input(call, 2, int64, {cache.extent(0)})
                                          : compute({cache.extent(0)}, [](const Index&) { return Expr(0); });
  const Expr& length = cache.extent(axis);
  const bool wraps = call.choice("mode", {"linear", "circular"}) == "circular";
  require_everywhere(
      call, starts.shape(),
      [&](const Index& i) {
        return count <= length && 0 <= starts[i] && (truth(wraps) || starts[i] <= length - count);
      },
      fmt::format("the update does not fit into {}", describe(cache)), "check write_indices");
  return compute(cache.shape(), [&](const Index& i) {
    const Expr distance = i[axis] - clamp(starts[{i[0]}], 0, max_tensor_elements);
    const Index source = with(i, axis, wraps ? distance % length : distance);
    return select(in_bounds(source, update.shape()), update.read_or(source, 0), cache[i]);
  });
}

}  // namespace

std::vector<Operator> scatter_operators() {
  return {
      {"Scatter", 9, scatter_elements, "As ScatterElements."},
      {"ScatterElements", 11, scatter_elements,
       "Updates with the same index apply in order, on every device. An index out of range is an error that names the "
       "node."},
      {"ScatterND", 11, scatter_tuples, "As ScatterElements."},
      {"TensorScatter", 24, scatter_sequence},
  };
}

}  // namespace kiln
