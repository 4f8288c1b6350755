#include "passes/region.h"

#include "ir/traversal.h"
#include "passes/scope.h"

namespace kiln {

Region region_read(const Tensor& tensor, const Stmt& body, const Index& threads) {
  std::vector<Expr> reads = loads_in(all_expressions(body));
  std::erase_if(reads, [&](const Expr& read) { return read.tensor() != tensor; });
  const Scope scope(body, threads);

  Region region{Index(tensor.rank(), 0), tensor.capacity()};
  for (size_t dimension = 0; dimension < tensor.rank(); ++dimension) {
    Expr base;
    Range offsets;
    for (const Expr& read : reads) {
      const auto [fixed, varying] = scope.separate(index_of(read)[dimension]);
      if (!base.defined()) {
        base = fixed.expr();
        offsets = varying;
      }
      offsets = fixed.expr() == base ? hull(offsets, varying) : Range{};
    }
    if (!offsets.is_bounded() || offsets.max - offsets.min + 1 >= tensor.capacity(dimension)) continue;
    region.origin[dimension] = base + offsets.min;
    region.extents[dimension] = offsets.max - offsets.min + 1;
  }
  return region;
}

std::optional<Slide> slide_of(const Region& region, const Expr& loop) {
  Slide slide;
  for (size_t dimension = 0; dimension < region.origin.size(); ++dimension) {
    const std::optional<Linear> origin = as_linear(region.origin[dimension], loop);
    if (!origin || origin->slope < 0 || (origin->slope > 0 && slide.step > 0)) return std::nullopt;
    if (origin->slope > 0) slide = {dimension, origin->slope};
  }
  return slide;
}

}  // namespace kiln
