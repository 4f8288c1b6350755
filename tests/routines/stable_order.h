#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace kiln::test {

/// The reference for every sort: positions in order, with NaN as the largest value.
inline std::vector<int64_t> stable_order(std::span<const double> values, bool is_descending) {
  const auto is_less = [](double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  std::vector<int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
    return is_descending ? is_less(values[b], values[a]) : is_less(values[a], values[b]);
  });
  return order;
}

}  // namespace kiln::test
