#include "graph/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include "graph/graph.h"
#include "ir/printer.h"
#include "ops/extents.h"
#include "ops/indexing.h"

namespace kiln {

Expr Layout::offset(const Index& index, Shape shape) const {
  if (!is_dense) {
    for (Expr& extent : shape) extent = extent.range().max;
  }
  if (!is_blocked()) return flatten(index, shape);
  // A guarded index may be out of range, so a division that cannot matter would not always cancel by itself.
  const bool is_one_block = shape[1].is(block);
  const Index outer = join({index[0], is_one_block ? Expr(0) : index[1] / block}, tail(index, 2));
  const Shape outer_shape = join({shape[0], shape[1] / block}, tail(shape, 2));
  return flatten(outer, outer_shape) * (block + gap) + (is_one_block ? index[1] : index[1] % block);
}

int64_t Layout::elements(const Tensor& value) const { return value.element_capacity() / block * (block + gap); }

Shape Layout::factors_of_size(const Tensor& value) const {
  Shape factors;
  for (const Expr& extent : value.shape()) {
    if (extent.op() == Op::load) factors.push_back(extent);
    // Inner dimensions leave their gaps inside, and channels may be innermost.
    if (!is_dense && (is_blocked() || !extent.is(1))) break;
  }
  return factors;
}

Layout dense_layout(const Tensor& value) {
  const Index axes = axes_for(value.shape());
  return {.is_dense = flatten(axes, value.shape()) != Layout{}.offset(axes, value.shape())};
}

Layout Layouts::of(const Tensor& value) const {
  const auto found = layouts_.find(value);
  if (found == layouts_.end() && is_reserved(value)) return dense_layout(value);
  Layout layout = found != layouts_.end() ? found->second : Layout{};
  // An image's pixels then make one run for a tile to span, and a small image stays in a small part of the cache.
  if (value.rank() > 1 && std::any_of(value.shape().begin() + 1, value.shape().end(), is_open)) layout.is_dense = true;
  return layout;
}

Expr Layouts::offset_of(const Expr& load) const {
  return of(load.tensor()).offset(index_of(load), load.tensor().shape());
}

std::string describe(const Tensor& value, Layout layout) {
  if (!layout.is_blocked()) return describe(value);
  if (value.capacity(1) <= layout.block) return describe(value) + " channels-last";
  return fmt::format("{} in blocks of {} channels", describe(value), layout.block);
}

}  // namespace kiln
