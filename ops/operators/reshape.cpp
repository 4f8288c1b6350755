// Operators that keep the elements and their order.

#include <algorithm>

#include <fmt/format.h>

#include "ir/printer.h"
#include "ir/traversal.h"
#include "ops/extents.h"
#include "ops/indexing.h"
#include "ops/operators/checks.h"
#include "ops/operators/families.h"
#include "ops/operators/views.h"

namespace kiln {
namespace {

Tensor pass_through(Call& call) { return call.input(0); }

std::vector<Tensor> dropout(Call& call) {
  const Tensor x = call.input(0, Types::floats);
  call.ignore_attribute(call.opset() >= 12 ? "seed" : "ratio");
  if (call.opset() >= 12 && call.has_input(1)) call.input(1, Types::floats);  // The ratio matters only in training.
  if (call.opset() >= 12 && call.has_input(2)) {
    call.require(!call.scalar_input(2, boolean), "training is not supported", "export the model in evaluation mode");
  }
  const Type mask_type = call.opset() >= 10 ? boolean : x.type();
  return {x, compute(x.shape(), [&](const Index&) { return constant(mask_type, 1); })};
}

/// Replaces each 0 by the input's extent. For a size that is 0 only in some runs, that mostly changes nothing.
std::vector<Expr> with_zeros_copied(Call& call, const std::vector<Expr>& request, const Tensor& x) {
  const auto unclear = std::ranges::count_if(request, [](const Expr& size) { return size.range().min < 1; });
  std::vector<Expr> sizes = request;
  for (size_t d = 0; d < sizes.size(); ++d) {
    // If every other size is positive and this one alone makes the volume right, a copy could only make it wrong.
    if (!sizes[d].is(0) && unclear == 1 && have_equal_volumes(request, x.shape())) continue;
    if (d >= x.rank()) {
      expect(call, !equal(sizes[d], 0), "{} cannot take the shape {}", describe(x), describe(request));
    } else if (!exact_quotient({x.extent(d)}, {sizes[d]})) {
      sizes[d] = select(equal(sizes[d], 0), x.extent(d), sizes[d]);
    }
  }
  return sizes;
}

/// In the requested shape, -1 is whatever is left, and 0 is the input's extent unless `allowzero` is set.
Tensor reshape(Call& call) {
  const Tensor x = call.input(0);
  const std::vector<Expr> request = call.list_input(1);
  call.prefer_constant(1);
  const std::vector<Expr> sizes = call.flag("allowzero") ? request : with_zeros_copied(call, request, x);

  std::vector<Expr> stated;
  Expr open_count = 0;
  for (const Expr& size : sizes) {
    const Expr is_open = equal(size, -1);
    open_count = open_count + select(is_open, 1, 0);
    // A size from data gets its capacity from the input.
    const Expr bounded = reads_data(size) ? min(size, x.element_capacity()) : size;
    expect(call, equal(size, bounded), "{} cannot take the shape {}", describe(x), describe(request));
    stated.push_back(select(is_open, 1, bounded));
  }
  Shape shape = checked_shape(call, stated);
  const Expr is_clear = equal(open_count, 0) || (equal(open_count, 1) && truth(!volume(shape).is(0)));
  const Expr rest = exact_quotient(x.shape(), shape).value_or(volume(x.shape()) / volume(shape));
  for (size_t d = 0; d < shape.size(); ++d) shape[d] = as_extent(select(equal(sizes[d], -1), rest, shape[d]));

  const Expr fits = truth(have_equal_volumes(shape, x.shape())) || equal(volume(shape), volume(x.shape()));
  expect(call, is_clear && fits, "{} cannot take the shape {}", describe(x), describe(request));
  return reshaped(x, shape);
}

Tensor flatten_to_matrix(Call& call) {
  const Tensor x = call.input(0);
  const int64_t axis = call.attribute("axis", 1);
  const size_t cut = axis == std::ssize(x.shape()) ? x.rank() : checked_axis(axis, x.rank());
  return reshaped(x, {volume(slice_of(x.shape(), 0, cut)), volume(tail(x.shape(), cut))});
}

Tensor squeeze(Call& call) {
  const Tensor x = call.input(0);
  const auto listed = call.attribute_or_input("axes", 1, 13);
  const std::vector<size_t> axes = checked_axes(listed.value_or(Integers()), x.rank());
  const bool is_rank_unused = call.flag("rank_is_unused");  // See `note_unused_ranks`.
  Shape shape;
  for (size_t d = 0; d < x.rank(); ++d) {
    const bool is_dropped = listed ? std::ranges::count(axes, d) > 0 : x.extent(d).is(1);
    if (is_dropped) {
      expect(call, equal(x.extent(d), 1), "dimension {} of {} is not 1", d, describe(x));
    } else if (!listed && !is_rank_unused) {
      call.require(!equal(x.extent(d), 1),
                   fmt::format("dimension {} of {} is 1, so the rank depends on data", d, describe(x)),
                   "export the model with this node's axes given");
    }
    if (!is_dropped) shape.push_back(x.extent(d));
  }
  return reshaped(x, shape);
}

Tensor unsqueeze(Call& call) {
  const Tensor x = call.input(0);
  const auto listed = call.attribute_or_input("axes", 1, 13);
  expect(listed.has_value(), "the axes are missing");
  check_shape(Integers(x.rank() + listed->size(), 1));
  std::vector<size_t> axes = checked_axes(*listed, x.rank() + listed->size());
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const size_t axis : axes) shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), 1);
  return reshaped(x, shape);
}

}  // namespace

std::vector<Operator> reshape_operators() {
  return {
      {"Dropout", 1, dropout, "Inference only."},
      {"Flatten", 1, flatten_to_matrix},
      {"Identity", 1, pass_through},
      {"Reshape", 1, reshape},
      {"Squeeze", 1, squeeze,
       "Without `axes`, a dimension that depends on data is kept. Where it is 1, that is an error unless the rank "
       "cannot matter, as when the result only serves a Gather that is reshaped."},
      {"Unsqueeze", 1, unsqueeze},
  };
}

}  // namespace kiln
