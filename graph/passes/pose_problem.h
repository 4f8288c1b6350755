#pragma once

#include <functional>
#include <optional>

#include "graph/passes/assign_storage.h"
#include "graph/passes/choose_precision.h"
#include "ops/implementation.h"

namespace kiln {

/// What the earlier passes decided about memory.
struct StoragePlan {
  const Layouts& layouts;
  const Places& places;
  const HalfValues& halves;

  /// From the start of the value's owner, in elements.
  [[nodiscard]] Expr offset(const Tensor& value, const Index& index) const { return offsets_of(value)(index); }
  /// The same, as a function that outlives the plan.
  [[nodiscard]] std::function<Expr(const Index&)> offsets_of(const Tensor& value) const;
  /// The type of the value's elements in memory.
  [[nodiscard]] Type type_of(const Tensor& value) const;
};

/// A group's primitive, if it has one, with the facts about memory that its implementations choose by.
///
/// On a GPU they are read from the offsets that the kernel will really use, so they hold for a slice of a wider value
/// and for a part of a join too.
std::optional<Problem> pose_problem(const Graph& graph, const StoragePlan& storage, const Group& group,
                                    const Target& target);

}  // namespace kiln
