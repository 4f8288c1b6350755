#include "runner/worker/comparison.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <sstream>

namespace kiln::runner {
namespace {

struct Half {
  uint16_t bits;

  explicit operator double() const {
    const int exponent = bits >> 10 & 0x1f;
    const int fraction = bits & 0x3ff;
    const double sign = (bits & 0x8000) != 0 ? -1 : 1;
    if (exponent == 0x1f) return fraction == 0 ? sign * INFINITY : NAN;
    return sign * (exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 0x400, exponent - 25));
  }
};

template <typename Real>
double element(std::span<const std::byte> bytes, size_t index) {
  Real value{};
  std::memcpy(&value, &bytes[index * sizeof value], sizeof value);
  return static_cast<double>(value);
}

template <typename Real>
std::optional<std::string> compare_reals(std::span<const std::byte> expected, std::span<const std::byte> actual,
                                         double tolerance) {
  const size_t count = expected.size() / sizeof(Real);
  double largest = 0;
  for (size_t index = 0; index < count; ++index) {
    const double magnitude = std::abs(element<Real>(expected, index));
    if (magnitude > largest && std::isfinite(magnitude)) largest = magnitude;
  }
  for (size_t index = 0; index < count; ++index) {
    const double wanted = element<Real>(expected, index);
    const double found = element<Real>(actual, index);
    if (std::abs(found - wanted) <= tolerance * largest) continue;
    if (found == wanted || (std::isnan(found) && std::isnan(wanted))) continue;
    std::ostringstream text;
    text << "element " << index << " is " << found << ", not " << wanted;
    return text.str();
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_difference(const Tensor& expected, std::span<const std::byte> actual,
                                           double tolerance) {
  if (actual.size() != expected.bytes.size()) return "its size differs";
  if (actual.empty() || std::memcmp(actual.data(), expected.bytes.data(), actual.size()) == 0) return std::nullopt;
  switch (expected.type) {
    case abi::ElementType::float16: return compare_reals<Half>(expected.bytes, actual, tolerance);
    case abi::ElementType::float32: return compare_reals<float>(expected.bytes, actual, tolerance);
    case abi::ElementType::float64: return compare_reals<double>(expected.bytes, actual, tolerance);
    default: break;
  }
  const size_t offset = std::ranges::mismatch(actual, expected.bytes).in1 - actual.begin();
  return "element " + std::to_string(offset / runtime::element_bytes(expected.type)) + " differs";
}

}  // namespace kiln::runner
