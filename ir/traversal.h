// Walking and rewriting expressions, statements and networks of stages.
// Expressions share their parts, so each walk visits a distinct part once.
#pragma once

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/stmt.h"
#include "ir/tensor.h"

namespace kiln {

using Substitution = std::unordered_map<Expr, Expr>;
using TensorMap = std::unordered_map<Tensor, Tensor>;
using ExprRule = std::function<Expr(const Expr&)>;
using StmtRule = std::function<Stmt(const Stmt&)>;

/// Every distinct part of the roots, operands before their users.
std::vector<Expr> parts(const std::vector<Expr>& roots);
bool uses(const Expr& expr, const Expr& part);
std::vector<Expr> loads_in(const std::vector<Expr>& roots);
/// Whether an expression reads anything but run-time extents. One that does not can be evaluated anywhere.
bool reads_data(const Expr& expr);

/// Applies `rule` to each part, after rebuilding it from its rewritten operands.
Expr rewrite(const Expr& expr, const ExprRule& rule);
/// Replaces all the given parts at once; replacements are not searched.
Expr substitute(const Expr& expr, const Substitution& replacements);
Substitution pair_up(const Index& from, const Index& to);
/// `expr` with each of its loads made conditional on `predicate`.
Expr predicate_loads(const Expr& expr, const Expr& predicate);

std::span<const Stmt> children_of(const Stmt& stmt);
/// Visits every statement, parents first.
void visit(const Stmt& stmt, const std::function<void(const Stmt&)>& visitor);
/// The expressions that a statement holds itself, without those of its children.
std::vector<Expr> own_expressions(const Stmt& stmt);
std::vector<Expr> all_expressions(const Stmt& stmt);
/// Whether the statement or any under it loads from the tensor, or stores to it.
bool reads(const Stmt& stmt, const Tensor& tensor);
bool writes(const Stmt& stmt, const Tensor& tensor);
/// In order of first store.
std::vector<Tensor> tensors_written_by(const Stmt& stmt);
bool has_barrier(const Stmt& stmt);
/// A block's statements, or any other statement alone.
std::vector<Stmt> statements_of(const Stmt& stmt);

Stmt map_children(const Stmt& stmt, const StmtRule& rule);
/// Applies `rule` to every statement, children first.
Stmt rewrite(const Stmt& stmt, const StmtRule& rule);
/// Applies `function` to every whole expression in the statement and its children.
Stmt map_expressions(const Stmt& stmt, const ExprRule& function);
Stmt rewrite_expressions(const Stmt& stmt, const ExprRule& rule);
Stmt substitute(const Stmt& stmt, const Substitution& replacements);

/// The value, guard and extents of a stage, or those of a routine's operands, and the shape of its tensor.
std::vector<Expr> expressions_of(const Tensor& tensor);
/// The tensors that `tensor` reads directly, in order of first use. Run-time extents are among them.
std::vector<Tensor> inputs_of(const Tensor& tensor);
/// `roots` and all that they depend on, inputs first. The walk does not look behind a tensor that `is_leaf` accepts.
std::vector<Tensor> network_of(const std::vector<Tensor>& roots,
                               const std::function<bool(const Tensor&)>& is_leaf = nullptr);

/// A new tensor with `rule` applied to the parts of all its expressions. A stage keeps each axis whose capacity stays.
Tensor rewrite(const Tensor& tensor, const ExprRule& rule);
/// `tensor`, reading replacements in place of some of its direct inputs.
Tensor replace_inputs(const Tensor& tensor, const TensorMap& replacements);
/// The value that a load of a stage without a reduction gives.
Expr inline_load(const Expr& load);

}  // namespace kiln
