// The values that branches and loops write, and the statements that write them.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "graph/builder.h"

namespace kiln {

/// A placeholder that controls write. A dimension that changes with it is an extent of its own, written alongside.
class ControlVariable {
 public:
  /// No dimension changes yet.
  ControlVariable(Type type, const Shape& shape) : ControlVariable(placeholder("variable", type, shape)) {}
  explicit ControlVariable(const Tensor& placeholder) : value_(placeholder), changes_(placeholder.rank()) {}

  [[nodiscard]] const Tensor& value() const { return value_; }
  [[nodiscard]] bool changes(size_t axis) const { return changes_[axis]; }

  /// Lets a dimension change, between 0 and `capacity`. The value is then a new placeholder.
  void free_dimension(size_t axis, int64_t capacity);
  /// Frees each dimension that cannot hold that of `shape`, and returns whether there was one. A dimension that has to
  /// grow a second time is taken to have no bound.
  bool widen_for(const Shape& shape);

 private:
  Tensor value_;
  std::vector<bool> changes_;
};

/// Adds the controls of one If or Loop node to a graph.
class ControlWriter {
 public:
  ControlWriter(GraphBuilder& builder, Origin origin) : builder_(builder), origin_(std::move(origin)) {}

  Tensor value_of(const Tensor& stage) { return builder_.add({.outputs = {stage}}, origin_).front(); }
  Tensor scalar(const Expr& value);
  void require(const Expr& holds, std::string cause, std::string remedy);

  /// These take effect together at `commit`, so each sees the variables as they were.
  void assign(const ControlVariable& variable, const Tensor& value);
  void assign(const ControlVariable& variable, const Expr& value) { assign(variable, scalar(value)); }
  void assign_dimension(const ControlVariable& variable, size_t axis, const Expr& extent);
  /// Gives a variable memory, but no elements.
  void clear(const ControlVariable& variable);
  void append(const ControlVariable& variable, const Tensor& value, const ControlVariable& cursor);
  void commit();

  void begin(Control::Kind kind, const Tensor& flag) { builder_.add_control({kind, {flag}, origin_}); }
  void end() { builder_.add_control({Control::Kind::end}); }

 private:
  Tensor snapshot(const Tensor& value);
  void assign_elements(const Tensor& variable, const Tensor& value);

  GraphBuilder& builder_;
  Origin origin_;
  std::vector<Control> pending_;
};

}  // namespace kiln
