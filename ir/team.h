// The second entrance to the loop IR, for kernels whose control flow depends on data.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "ir/stmt.h"
#include "ir/target.h"

namespace kiln {

/// A scalar that can be assigned. As an expression it is a load, so it has the value of the moment at which the
/// statement that uses it runs; `Team::let` keeps a value.
class Variable {
 public:
  explicit Variable(Tensor cell) : cell_(std::move(cell)) {}

  [[nodiscard]] const Tensor& cell() const { return cell_; }
  operator Expr() const { return cell_[{0}]; }

 private:
  Tensor cell_;
};

/// Writes a kernel as a grid of teams, which run in any order and never wait for each other.
///
/// A team runs uniform code between phases. In a phase each lane runs the same code on its own, and may not touch an
/// element that another lane writes in that phase; afterwards all of the team sees what was written. On a GPU lanes
/// are threads, and lowering adds the barriers. On a CPU a phase is a loop.
///
///   Team team(target, "row_sums", rows, lanes);
///   const Tensor totals = team.buffer("totals", float32, lanes);
///   team.for_lanes([&](const Expr& lane) { team.store(totals, {lane}, x[{team.number(), lane}]); });
///
/// What is declared lasts until the end of the body that it was declared in. A range is the author's promise, on which
/// simplification relies and which the interpreter checks.
class Team {
 public:
  using Body = std::function<void()>;
  using LoopBody = std::function<void(const Expr&)>;

  /// `teams` may depend on run-time extents.
  Team(const Target& target, std::string name, const Expr& teams, int64_t lanes);

  [[nodiscard]] const Expr& number() const { return number_; }
  [[nodiscard]] int64_t lanes() const { return lanes_; }

  /// Uninitialised memory: the whole team's, or inside a phase the lane's own.
  Tensor buffer(std::string name, Type type, int64_t elements);
  Tensor buffer(std::string name, Type type, int64_t elements, Range range);
  /// One that is declared outside a phase is uniform, and no phase may assign it.
  Variable variable(std::string name, const Expr& initial);
  Variable variable(std::string name, const Expr& initial, Range range);
  /// The value that `value` has now.
  Expr let(std::string name, const Expr& value);

  void assign(const Variable& variable, const Expr& value);
  void store(const Tensor& tensor, const Index& index, const Expr& value);

  void when(const Expr& condition, const Body& body);
  void when(const Expr& condition, const Body& body, const Body& otherwise);
  /// The bounds are evaluated once. They are constants if the loop is unrolled or vectorized, and a vectorized body has
  /// only stores and conditions.
  void repeat(std::string name, const Expr& begin, const Expr& end, const LoopBody& body,
              LoopKind kind = LoopKind::serial);
  void repeat_while(const Expr& condition, const Body& body);

  /// A phase. The body gets its lane's number.
  void for_lanes(const LoopBody& body);
  /// A phase that deals the indices below `count` among the lanes, neighbours to neighbours.
  void for_each(std::string name, const Expr& count, const LoopBody& body);

  /// Evaluates `width` tests as one vector. Bit i of the result is `test(i)`.
  Expr test_bits(int64_t width, const std::function<Expr(const Expr&)>& test);

  /// Stages with no reduction are inlined. The parameters are the other tensors that it uses but did not declare.
  Kernel finish() &&;

 private:
  Tensor declare(Tensor tensor, bool is_shared);
  void add(Stmt stmt) { scopes_.back().emplace_back(std::move(stmt)); }
  Stmt record(const Body& body);
  Stmt close_scope();

  std::string name_;
  Expr teams_;
  Expr number_;
  int64_t lanes_;
  bool has_threads_;
  bool is_in_phase_ = false;
  std::vector<Tensor> uniform_variables_;
  std::vector<std::vector<std::variant<Stmt, Allocate>>> scopes_{1};  ///< An allocation's body is what follows it.
};

}  // namespace kiln
