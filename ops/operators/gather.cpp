// Operators that read at positions taken from a tensor.

#include "ir/printer.h"

#include <fmt/format.h>
#include "ops/extents.h"
#include "ops/indexing.h"
#include "ops/operators/checks.h"
#include "ops/operators/families.h"
#include "ops/operators/lookup.h"
#include "ops/operators/views.h"

namespace kiln {
namespace {

constexpr const char* index_remedy = "check the indices, and the tensor that they select from";

/// Reads `data` at positions that input 1 gives for some of its dimensions. A wrong one is an error, but reading is
/// safe until the run is stopped.
class Selector {
 public:
  /// `extents` are those dimensions. If there are several, the last dimension of the indices runs over them.
  Selector(Call& call, Tensor data, Shape extents)
      : data_(std::move(data)),
        indices_(call.input(1)),
        extents_(std::move(extents)),
        is_safe_(are_indices_within(call, extents_)) {
    if (!is_safe_) require_in_range(call);
  }

  /// `index` has the indices' elements in the selected dimensions, which start at `first`.
  [[nodiscard]] Expr read(Index index, size_t first) const {
    Expr is_inside = truth(data_.element_capacity() > 0);
    for (size_t d = first; d < first + extents_.size(); ++d) {
      index[d] = cast(int64, index[d]);
      if (is_safe_) continue;
      const Expr& extent = data_.extent(d);
      index[d] = select(index[d] < 0, index[d] + extent, index[d]);
      // Clamping is cheaper than a predicate, but needs an element that is certainly there.
      index[d] = clamp(index[d], 0, max(extent - 1, 0));
      is_inside = is_inside && 0 < extent;
    }
    return load(data_, index, is_inside);
  }

 private:
  void require_in_range(Call& call) const {
    const auto is_inside = [&](const Index& i) {
      const Expr position = cast(int64, indices_[i]);
      const Expr extent = choose(extents_, i.empty() ? 0 : i.back());
      return -extent <= position && position < extent;
    };
    require_everywhere(call, indices_.shape(), is_inside,
                       fmt::format("an index is out of range for {}", describe(data_)), index_remedy);
  }

  Tensor data_;
  Tensor indices_;
  Shape extents_;
  bool is_safe_;
};

Integers known_positions(const Array& indices, int64_t extent) {
  Integers positions = indices.integers();
  for (int64_t& position : positions) {
    if (position < -extent || position >= extent) {
      throw InputError(fmt::format("the index {} is out of range for {} elements", position, extent), index_remedy);
    }
    if (position < 0) position += extent;
  }
  return positions;
}

Tensor gather(Call& call) {
  const Tensor data = call.input(0);
  const Tensor indices = call.input(1, Types::indices);
  const size_t axis = checked_axis(call.attribute("axis", 0), data.rank());
  const Expr& extent = data.extent(axis);
  const Shape leading = join(slice_of(data.shape(), 0, axis), indices.shape());
  const Shape shape = join(leading, tail(data.shape(), axis + 1));
  const auto own = [&](const Index& i) { return slice_of(i, axis, leading.size()); };
  const auto source = [&](const Index& i, const Expr& position) {
    return join(slice_of(i, 0, axis), {position}, tail(i, leading.size()));
  };
  if (const Array* known = call.known_input(1); known != nullptr && extent.as_integer()) {
    const Integers positions = known_positions(*known, fixed_extent(extent));
    return compute(shape, [&](const Index& i) {
      return data[source(i, look_up(call, positions, flatten(own(i), indices.shape())))];
    });
  }
  const Selector selector(call, data, {extent});
  return compute(shape, [&](const Index& i) { return selector.read(source(i, indices[own(i)]), axis); });
}

Tensor gather_elements(Call& call) {
  const Tensor data = call.input(0);
  const Tensor indices = call.input(1, Types::indices);
  const size_t axis = checked_axis(call.attribute("axis", 0), data.rank());
  Expr fits = truth(indices.rank() == data.rank());
  for (size_t d = 0; !fits.is(0) && d < data.rank(); ++d) {
    if (d != axis) fits = fits && indices.extent(d) <= data.extent(d);
  }
  expect(call, fits, "the indices are {}, which does not fit {}", describe(indices), describe(data));

  const Tensor source = is_provable(fits) ? data : fitted(data, with(indices.shape(), axis, data.extent(axis)));
  const Selector selector(call, source, {data.extent(axis)});
  return compute(indices.shape(), [&](const Index& i) { return selector.read(with(i, axis, indices[i]), axis); });
}

/// The last dimension of the indices holds tuples, which select along the dimensions that follow the batch.
Tensor gather_tuples(Call& call) {
  const Tensor data = call.input(0);
  const Tensor indices = call.input(1, Types::indices);
  const auto check = [&](const Expr& rule) {
    expect(call, rule, "the indices are {}, which with these batch_dims does not fit {}", describe(indices),
           describe(data));
  };
  const auto batch = static_cast<size_t>(call.attribute("batch_dims", 0));
  check(truth(batch < indices.rank() && batch < data.rank()));
  const auto length = static_cast<size_t>(fixed_extent(indices.shape().back()));
  check(truth(length >= 1 && batch + length <= data.rank()));
  const Shape batches = slice_of(indices.shape(), 0, batch);
  check(same_shape(batches, slice_of(data.shape(), 0, batch)));

  const Selector selector(call, fitted(data, join(batches, tail(data.shape(), batch))),
                          slice_of(data.shape(), batch, batch + length));
  const Shape leading = slice_of(indices.shape(), 0, indices.rank() - 1);
  return compute(join(leading, tail(data.shape(), batch + length)), [&](const Index& i) {
    Index source = slice_of(i, 0, batch);
    for (int64_t k = 0; k < static_cast<int64_t>(length); ++k) {
      source.push_back(indices[join(slice_of(i, 0, leading.size()), {k})]);
    }
    return selector.read(join(source, tail(i, leading.size())), batch);
  });
}

}  // namespace

std::vector<Operator> gather_operators() {
  return {
      {"Gather", 1, gather, "An index out of range is an error that names the node."},
      {"GatherElements", 11, gather_elements, "As Gather."},
      {"GatherND", 11, gather_tuples, "As Gather."},
  };
}

}  // namespace kiln
