// The end of a reduction whose lanes share one output's terms.
#pragma once

#include "ir/schedule.h"

namespace kiln {

/// Combines the last dimension of `partial` by halves, so that each step is whole vectors and the chain is short.
///
///   [a, b, c, d]    =>    [a + c, b + d]    =>    (a + c) + (b + d)
class LaneFold {
 public:
  /// The dimension is a power of two.
  explicit LaneFold(const Tensor& partial);

  /// A map, without that dimension.
  [[nodiscard]] const Tensor& total() const { return total_; }

  /// `site` is the consumer's loop at which `partial` is computed.
  void schedule(Schedule& schedule, const Tensor& consumer, const Expr& site, int64_t lanes) const;

 private:
  std::vector<Tensor> halves_;
  Tensor total_;
};

}  // namespace kiln
