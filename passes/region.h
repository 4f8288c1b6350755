#pragma once

#include <optional>
#include <vector>

#include "ir/stmt.h"

namespace kiln {

/// A box of a tensor's elements: a symbolic origin and a size that is known at compile time.
struct Region {
  Index origin;
  std::vector<int64_t> extents;
};

/// The region that covers every read of `tensor` in one execution of `body`. Terms from the loops outside give the
/// origin, and terms from the loops inside give the extent:
///
///   for i in 0..4: for r in 0..3: t[8 * tile + 2 * i + r - 1]    =>    origin 8 * tile - 1, extent 9
///
/// A dimension whose reads share no origin is taken whole. With `threads`, the variables of some threaded loops, it
/// covers the reads of all their iterations.
Region region_read(const Tensor& tensor, const Stmt& body, const Index& threads = {});

/// How a region moves from one iteration of a loop to the next.
struct Slide {
  size_t dimension = 0;
  int64_t step = 0;
};
/// None unless it moves forwards along one dimension at most, by a constant.
std::optional<Slide> slide_of(const Region& region, const Expr& loop);

}  // namespace kiln
