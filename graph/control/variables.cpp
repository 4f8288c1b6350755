#include "graph/control/variables.h"

#include <fmt/format.h>

#include <algorithm>

#include "ops/extents.h"

namespace kiln {

void ControlVariable::free_dimension(size_t axis, int64_t capacity) {
  Shape shape = value_.shape();
  changes_[axis] = capacity > 0;
  shape[axis] = capacity > 0 ? run_time_extent("extent", std::min(capacity, unbounded_capacity)) : 0;
  value_ = placeholder("variable", value_.type(), shape);
}

bool ControlVariable::widen_for(const Shape& shape) {
  const Tensor before = value_;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t capacity = value_.capacity(axis);
    const int64_t needed = std::min(shape[axis].range().max, unbounded_capacity);
    if (changes_[axis] && needed > capacity) free_dimension(axis, unbounded_capacity);
    if (!changes_[axis] && shape[axis] != value_.extent(axis)) free_dimension(axis, std::max(capacity, needed));
  }
  return value_ != before;
}

Tensor ControlWriter::scalar(const Expr& value) {
  return value_of(compute({}, [&](const Index&) { return value; }));
}

void ControlWriter::require(const Expr& holds, std::string cause, std::string remedy) {
  if (!is_provable(holds)) builder_.add({.requirements = {{holds, std::move(cause), std::move(remedy)}}}, origin_);
}

void ControlWriter::assign(const ControlVariable& variable, const Tensor& value) {
  for (size_t axis = 0; axis < value.rank(); ++axis) assign_dimension(variable, axis, value.extent(axis));
  assign_elements(variable.value(), value);
}

void ControlWriter::assign_dimension(const ControlVariable& variable, size_t axis, const Expr& extent) {
  if (!variable.changes(axis)) return;
  const int64_t capacity = variable.value().capacity(axis);
  require(extent <= capacity, fmt::format("a dimension of a result grows beyond {}", capacity),
          "check the inputs that decide its size");
  assign_elements(variable.value().extent(axis).tensor(), scalar(extent));
}

void ControlWriter::clear(const ControlVariable& variable) {
  assign_elements(variable.value(), builder_.add_constant(Array(variable.value().type(), {0})));
}

void ControlWriter::append(const ControlVariable& variable, const Tensor& value, const ControlVariable& cursor) {
  const Tensor count = snapshot(scalar(volume(value.shape())));
  pending_.push_back({Control::Kind::append, {variable.value(), snapshot(value), cursor.value(), count}, origin_});
}

void ControlWriter::commit() {
  for (Control& control : std::exchange(pending_, {})) builder_.add_control(std::move(control));
}

/// The value may be a variable that is about to change. If it is not, the copy fuses with its producer.
Tensor ControlWriter::snapshot(const Tensor& value) {
  return builder_.constant(value) != nullptr ? value : builder_.add_copy(value);
}

void ControlWriter::assign_elements(const Tensor& variable, const Tensor& value) {
  const Tensor count = snapshot(scalar(volume(value.shape())));
  pending_.push_back({Control::Kind::assign, {variable, snapshot(value), count}, origin_});
}

}  // namespace kiln
