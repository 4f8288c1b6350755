// Validation of what a model says. Everything here throws `InputError`; the importer adds the file and the node.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/tensor.h"
#include "ops/call.h"
#include "support/error.h"

namespace kiln {

constexpr size_t max_rank = 32;

/// The error for a model that breaks ONNX's rules.
InputError malformed(const std::string& cause);

/// Refuses the model as malformed unless `rule` holds.
template <typename... Arguments>
void expect(bool rule, fmt::format_string<const Arguments&...> cause, const Arguments&... arguments) {
  if (!rule) throw malformed(fmt::format(cause, arguments...));
}

void require_well_formed(Call& call, const Expr& rule, const std::string& cause);

/// Likewise for a rule on dimensions. If it cannot be decided now, it becomes a requirement, and whoever relies on it
/// must stay in bounds even where it is false.
template <typename... Arguments>
void expect(Call& call, const Expr& rule, fmt::format_string<const Arguments&...> cause,
            const Arguments&... arguments) {
  if (!rule.is(1)) require_well_formed(call, rule, fmt::format(cause, arguments...));
}

/// The input at `position`, which must have this type and shape.
Tensor shaped_input(Call& call, size_t position, Type type, const Shape& shape);
/// The input at `position`, which must have this rank.
Tensor ranked_input(Call& call, size_t position, Types allowed, size_t rank);
/// Makes it an error unless `rule` holds at every index of `shape`.
void require_everywhere(Call& call, const Shape& shape, const std::function<Expr(const Index&)>& rule,
                        std::string cause, std::string remedy);

/// A list for messages, such as "[1,?,4]". What is known only at run time is a question mark.
std::string describe(const std::vector<Expr>& list);

/// Refuses negative extents, and shapes so large that their strides could overflow, even if they are empty.
void check_shape(std::span<const int64_t> extents);
/// Likewise for sizes that may be known only at run time.
Shape checked_shape(Call& call, const std::vector<Expr>& sizes);

/// Refuses a size, count or offset beyond any tensor's, so that sums of those that pass cannot overflow.
void check_magnitudes(std::span<const int64_t> values, std::string_view what);

/// An axis counted from the front; a negative one counts from the back.
size_t checked_axis(int64_t axis, size_t rank);
/// Likewise for a list, which must not name an axis twice.
std::vector<size_t> checked_axes(std::span<const int64_t> axes, size_t rank);

struct ExtentNeeded : InputError {
  explicit ExtentNeeded(Expr needed);
  Expr extent;
};

/// For operators that need a number at compile time. Throws `ExtentNeeded`.
int64_t fixed_extent(const Expr& extent);
std::vector<int64_t> fixed_extents(const Shape& shape);
/// For a dimension that may follow from the shapes of the inputs, but not from data.
Expr fixed_or_open_extent(const Expr& extent);

}  // namespace kiln
