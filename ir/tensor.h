// Tensors and the stages that define them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/expr.h"

namespace kiln {

/// `min` and `max` give NaN if any element is NaN.
enum class Combiner : uint8_t { sum, product, min, max };

Expr identity(Combiner combiner, Type type);
Expr combine(Combiner combiner, const Expr& total, const Expr& element);

struct Reduction {
  Combiner combiner = Combiner::sum;
  Index axes;
  Shape extents;
  Expr where;  ///< Points where this is false are left out, and their elements are not evaluated.
};

/// A pure function of its axes, with at most one reduction.
struct Stage {
  Index axes;
  Expr value;  ///< With a reduction, the element that is combined.
  std::optional<Reduction> reduction;
};

struct Routine;

struct TensorNode {
  int64_t serial = 0;  ///< Order of creation.
  std::string name;    ///< Only for printing.
  Type type;
  Shape shape;
  Range range;  ///< Of its elements, if they are integers.
  std::optional<Stage> stage;
  std::shared_ptr<const Routine> routine;  ///< In place of a stage.
  bool is_extent = false;                  ///< See `make_extent`.
};

/// An array with identity: a placeholder, whose elements come from outside, or the result of a stage or a routine.
/// Its rank is fixed. A dimension is a constant or a bounded expression over run-time extents.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(std::shared_ptr<const TensorNode> node) : node_(std::move(node)) {}

  [[nodiscard]] bool defined() const { return node_ != nullptr; }
  [[nodiscard]] const std::shared_ptr<const TensorNode>& node() const { return node_; }
  [[nodiscard]] const std::string& name() const { return node_->name; }
  [[nodiscard]] Type type() const { return node_->type; }
  [[nodiscard]] const Shape& shape() const { return node_->shape; }
  [[nodiscard]] size_t rank() const { return shape().size(); }
  [[nodiscard]] const Expr& extent(size_t dimension) const { return shape()[dimension]; }

  /// The most that each dimension can be. Memory and schedules are planned for this.
  [[nodiscard]] std::vector<int64_t> capacity() const;
  [[nodiscard]] int64_t capacity(size_t dimension) const { return extent(dimension).range().max; }
  [[nodiscard]] int64_t element_capacity() const;
  [[nodiscard]] bool has_fixed_shape() const;

  [[nodiscard]] bool is_placeholder() const { return !node_->stage && !node_->routine; }
  /// A stage with no reduction. Only such a tensor can be inlined.
  [[nodiscard]] bool is_map() const { return node_->stage && !node_->stage->reduction; }
  [[nodiscard]] const Stage& stage() const;
  [[nodiscard]] bool is_reduction() const { return node_->stage && node_->stage->reduction; }
  [[nodiscard]] const Reduction& reduction() const;
  [[nodiscard]] bool is_routine() const { return node_->routine != nullptr; }
  [[nodiscard]] const Routine& routine() const;
  [[nodiscard]] bool is_extent() const { return node_->is_extent; }
  [[nodiscard]] Range range() const { return node_->range; }

  /// An element. The index must be in bounds, even under a `select` that discards the result.
  Expr operator[](const Index& index) const;
  /// An element, or `fallback` where the index is out of bounds.
  [[nodiscard]] Expr read_or(const Index& index, const Expr& fallback) const;

  bool operator==(const Tensor& other) const { return node_ == other.node_; }

 private:
  std::shared_ptr<const TensorNode> node_;
};

Tensor placeholder(std::string name, Type type, Shape shape);
/// Whoever fills it promises that its elements, if they are integers, lie in `range`.
Tensor placeholder(std::string name, Type type, Shape shape, Range range);
/// A placeholder that stands for `tensor`, and keeps what is known of its elements.
Tensor placeholder_for(const Tensor& tensor);
/// A placeholder of rank 1 for the memory that holds `contents`.
Tensor buffer_for(const Tensor& contents, std::string name, int64_t elements);

/// A dimension between 0 and `capacity` that is known only at run time. It is a load of a new int64 scalar, which
/// a kernel takes like any other input.
Expr run_time_extent(std::string name, int64_t capacity);
/// `value` as a dimension, clamped between 0 and `capacity`. What it takes from data becomes a scalar stage of its own,
/// which is never inlined: it is computed before the kernels that use it, so they may read it anywhere.
Expr make_extent(const Expr& value, int64_t capacity, std::string name = "extent");

Tensor compute(const Shape& shape, const std::function<Expr(const Index&)>& element, std::string name = "value");

/// What a reduction combines at one point.
struct Term {
  Expr value;
  Expr where = truth(true);
};

/// result[i] = the combination of `term(i, r)` over every r below `extents`.
Tensor reduce(Combiner combiner, const Shape& shape, const Shape& extents,
              const std::function<Term(const Index& i, const Index& r)>& term, std::string name = "total");

Tensor make_tensor(std::string name, Shape shape, Stage stage);
/// Gives `node` its identity.
Tensor make_tensor(TensorNode node);

/// A load that is zero where `predicate` is false. With vector indices it is a vector.
Expr load(const Tensor& tensor, const Index& index, const Expr& predicate);
Expr block_load(const Tensor& buffer, const Expr& base);
Index index_of(const Expr& load);
inline const Expr& predicate_of(const Expr& load) { return load.operand(0); }

Shape to_shape(std::span<const int64_t> extents);
Index axes_for(const Shape& shape, std::string_view prefix = "i");
Expr volume(const Shape& shape);
Expr in_bounds(const Index& index, const Shape& shape);

/// Row-major positions and their inverse.
Expr flatten(const Index& index, const Shape& shape);
Index unflatten(const Expr& position, const Shape& shape);

}  // namespace kiln

template <>
struct std::hash<kiln::Tensor> {
  size_t operator()(const kiln::Tensor& tensor) const { return static_cast<size_t>(tensor.node()->serial); }
};
