#include "ir/op.h"

#include <array>
#include <cstddef>

namespace kiln {

std::string_view name(Op op) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"constant",    "variable",   "load",  "sum",       "cast",         "bit_cast",     "select",  "add",
       "subtract",    "multiply",   "fma",   "divide",    "floor_divide", "floor_modulo", "min",     "max",
       "less",        "less_equal", "equal", "bit_and",   "bit_or",       "bit_xor",      "bit_not", "shift_left",
       "shift_right", "abs",        "sqrt",  "floor",     "ceil",         "round",        "exp",     "log",
       "tanh",        "erf",        "ramp",  "broadcast", "lane_bits",    "block_load",   "shuffle"});
  static_assert(names.size() == static_cast<size_t>(Op::shuffle) + 1);
  return names[static_cast<size_t>(op)];
}

}  // namespace kiln
