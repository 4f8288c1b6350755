#include "ir/array.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "ir/arithmetic.h"
#include "support/error.h"

namespace kiln {
namespace {

Scalar converted_element(const Array& array, size_t position, Type to) {
  return convert(read_scalar(&array.bytes()[position * array.type().bytes()], array.type()), array.type(), to);
}

template <typename T>
Array filled(Type type, std::vector<int64_t> shape, const std::vector<T>& values) {
  Array array(type, std::move(shape));
  ensure(array.size() == std::ssize(values), "the values do not fill the shape");
  std::ranges::copy(values, array.as<T>().begin());
  return array;
}

}  // namespace

Array::Array(Type type, std::vector<int64_t> shape)
    : type_(type),
      shape_(std::move(shape)),
      bytes_(std::make_shared<std::vector<std::byte>>(element_count(shape_) * type.bytes())) {}

Array Array::of_floats(std::vector<int64_t> shape, const std::vector<float>& values) {
  return filled(float32, std::move(shape), values);
}

Array Array::of_integers(std::vector<int64_t> shape, const std::vector<int64_t>& values) {
  return filled(int64, std::move(shape), values);
}

std::vector<int64_t> Array::integers() const {
  std::vector<int64_t> values(size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = converted_element(*this, i, int64).integer;
  return values;
}

std::vector<double> Array::reals() const {
  std::vector<double> values(size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = converted_element(*this, i, float64).real;
  return values;
}

Array Array::reshaped(std::vector<int64_t> shape) const {
  ensure(element_count(shape) == size(), "a reshape changes the number of elements");
  Array result = *this;
  result.shape_ = std::move(shape);
  return result;
}

int64_t element_count(std::span<const int64_t> shape) {
  // An empty tensor's other extents are limited too, because strides are made from them.
  int64_t span = 1;
  for (const int64_t extent : shape) {
    if (extent < 0)
      throw InputError(fmt::format("the shape {} has a negative extent", to_string(shape)), "export the model again");
    if (extent > max_tensor_elements / span) {
      throw InputError(fmt::format("a tensor of shape {} has more than 2^40 elements", to_string(shape)),
                       "check the shapes of the model's inputs");
    }
    span *= std::max<int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : span;
}

std::string to_string(std::span<const int64_t> shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

}  // namespace kiln
