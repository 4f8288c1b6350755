#pragma once

#include <cstdint>

#include "graph/control/variables.h"

namespace kiln {

/// What is known of a loop's trips before it runs.
struct TripCount {
  int64_t most = 0;
  Expr exact;  ///< Undefined unless run-time extents alone decide it.
};

/// A result of a loop that each trip adds rows to. A trip costs only its own rows, so the time is linear.
class Accumulator {
 public:
  /// `rows` stands for what a trip adds, and `initial`, which may be undefined, for what is there before the first.
  Accumulator(const Tensor& initial, const Tensor& rows, const TripCount& trips);

  [[nodiscard]] const Tensor& result() const { return whole_.value(); }

  void start(ControlWriter& writer) const;
  void add(ControlWriter& writer, const Tensor& rows, const Expr& is_first_trip) const;

 private:
  void append(ControlWriter& writer, const Tensor& rows, const Expr& rows_before, const Expr& sets_shape) const;
  [[nodiscard]] bool has_initial_rows() const { return initial_.defined() && initial_.element_capacity() > 0; }

  Tensor initial_;
  ControlVariable whole_;
  ControlVariable cursor_{int64, {}};
};

}  // namespace kiln
