// What is known about a graph's integers before it runs.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/interpreter.h"
#include "ir/tensor.h"

namespace kiln {

/// A tensor with at most this many elements may be a shape, a list of pads or the like.
constexpr int64_t most_listed_elements = 64;

/// Follows each element of small integer and bool tensors as an expression, so that arithmetic on shapes needs no
/// kernel. For integer tensors of any size it follows a ceiling, so that most indices need no check.
class Facts {
 public:
  void note_constant(const Tensor& value, const Array& elements);
  /// `value` stands for the result of `definition`.
  void note_definition(const Tensor& value, const Tensor& definition);
  /// `ceiling` is a stage of the same shape.
  void note_ceiling(const Tensor& value, const Tensor& ceiling);

  /// See `Knowledge`.
  [[nodiscard]] Expr element(const Tensor& value, const Index& index) const;
  [[nodiscard]] Expr ceiling(const Tensor& value, const Index& index) const;
  [[nodiscard]] bool repeats_along(const Tensor& value, size_t axis) const;

  /// What a load gives, if that depends on nothing but run-time extents. Otherwise `part` itself.
  [[nodiscard]] Expr literal(const Expr& part) const;
  /// A stage that equals `definition` and reads only run-time extents, if its elements show that there is one.
  [[nodiscard]] std::optional<Tensor> symbolic_form(const Tensor& definition) const;

 private:
  void note_repetition(const Tensor& value, const Stage& stage);
  [[nodiscard]] Expr traced(const Expr& part) const;
  /// Empty unless the definition is of the kind whose elements are followed.
  [[nodiscard]] std::vector<Expr> elements_of(const Tensor& definition) const;
  [[nodiscard]] Expr ceiling_of(const Expr& element, const Tensor& definition) const;

  Arrays constants_;
  std::unordered_map<Tensor, std::vector<Expr>> elements_;
  std::unordered_map<Tensor, Tensor> ceilings_;
  std::unordered_map<Tensor, std::vector<bool>> repetitions_;  ///< For each axis.
};

}  // namespace kiln
