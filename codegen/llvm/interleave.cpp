#include "codegen/llvm/interleave.h"

#include <algorithm>
#include <bit>

#include "ir/byte_operations.h"
#include "ir/traversal.h"

namespace kiln::codegen {
namespace {

constexpr size_t least_length = 12;
constexpr size_t most_updates = 32;

std::vector<Expr> vector_arithmetic(const Store& store) {
  std::vector<Expr> steps = parts({store.value});
  std::erase_if(steps, [](const Expr& part) {
    return !part.type().is_vector() || !part.type().is_float() || part.op() == Op::broadcast || part.op() == Op::load;
  });
  return steps;
}

/// Whether two dense vectors certainly share no element.
bool are_apart(const Expr& a, const Expr& b) {
  if (a.op() != Op::ramp || b.op() != Op::ramp || !a.operand(1).is(1) || !b.operand(1).is(1)) return false;
  const Range distance = (a.operand(0) - b.operand(0)).range();
  return distance.min >= b.type().lanes || -distance.max >= a.type().lanes;
}

bool may_depend_on(const Store& later, const Store& earlier) {
  return std::ranges::any_of(loads_in({later.value}), [&](const Expr& read) {
    return read.tensor() == earlier.tensor && !are_apart(index_of(read)[0], earlier.index[0]);
  });
}

/// A short vector is moved as a whole one with a mask, and a load that overlaps such a store waits for it to finish.
/// So a tile of short rows that is updated in place is read before any of it is written.
size_t ragged_updates(std::span<const Stmt> statements) {
  const auto is_ragged = [](const Stmt& stmt) {
    const auto* store = stmt.as<Store>();
    return store != nullptr && !std::has_single_bit(store->value.type().lanes);
  };
  statements = statements.first(std::min(statements.size(), most_updates));
  // This comes first, because the search for dependences takes the square of the count.
  if (std::ranges::none_of(statements, is_ragged)) return 0;
  std::vector<const Store*> stores;
  for (const Stmt& stmt : statements) {
    const auto* store = stmt.as<Store>();
    if (store == nullptr || !reads(stmt, store->tensor) ||
        (!is_byte(store->value.type()) && vector_arithmetic(*store).size() >= least_length) ||
        std::ranges::any_of(stores, [&](const Store* earlier) { return may_depend_on(*store, *earlier); }))
      break;
    stores.push_back(store);
  }
  return std::ranges::any_of(statements.first(stores.size()), is_ragged) ? stores.size() : 0;
}

/// A table takes up to half of the registers, so a tile's sums become bytes before any is looked up.
Interleaving look_ups(std::span<const Stmt> statements) {
  std::vector<const Store*> stores;
  Interleaving result;
  for (const Stmt& stmt : statements.first(std::min(statements.size(), most_updates))) {
    const auto* store = stmt.as<Store>();
    if (store == nullptr || !store->value.type().is_vector() ||
        std::ranges::any_of(stores, [&](const Store* earlier) { return may_depend_on(*store, *earlier); }))
      break;
    const std::vector<Expr> all = parts({store->value});
    const auto first = std::ranges::find_if(all, [](const Expr& part) { return looked_up_byte(part).has_value(); });
    if (first == all.end() || std::ranges::none_of(all, [](const Expr& part) { return is_nearest(part.op()); })) break;
    stores.push_back(store);
    result.order.push_back(first->operand(1).operand(0));
  }
  result.stores = stores.size();
  return result;
}

}  // namespace

Interleaving interleave_first(std::span<const Stmt> statements, const Target& target) {
  // Each needs about three registers. Out of order, more than two ran no faster; in order, each result takes four
  // cycles.
  const size_t most_chains = target.is_in_order ? 4 : 2;
  if (const size_t updates = ragged_updates(statements); updates > 1) return {updates};
  const auto* first = statements.front().as<Store>();
  if (first != nullptr && is_byte(first->value.type())) return look_ups(statements);
  std::vector<const Store*> stores;
  std::vector<std::vector<Expr>> chains;
  size_t longest = 0;
  for (const Stmt& stmt : statements.first(std::min(statements.size(), most_chains))) {
    const auto* store = stmt.as<Store>();
    if (store == nullptr) break;
    std::vector<Expr> chain = vector_arithmetic(*store);
    if (chain.size() < least_length ||
        std::ranges::any_of(stores, [&](const Store* earlier) { return may_depend_on(*store, *earlier); }))
      break;
    longest = std::max(longest, chain.size());
    stores.push_back(store);
    chains.push_back(std::move(chain));
  }

  Interleaving result{stores.size()};
  for (size_t step = 0; step < longest; ++step) {
    for (const std::vector<Expr>& chain : chains) {
      if (step < chain.size()) result.order.push_back(chain[step]);
    }
  }
  return result;
}

}  // namespace kiln::codegen
