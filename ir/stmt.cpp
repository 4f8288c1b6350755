#include "ir/stmt.h"

namespace kiln {
namespace {

template <typename Kind>
Stmt wrap(Kind kind) {
  return Stmt(std::make_shared<const StmtNode>(StmtNode{std::move(kind)}));
}

}  // namespace

Stmt make(For loop) { return loop.body.is_empty() || (loop.end <= loop.begin).is(1) ? Stmt() : wrap(std::move(loop)); }

Stmt make(While loop) { return loop.body.is_empty() || loop.condition.is(0) ? Stmt() : wrap(std::move(loop)); }

Stmt make(If branch) {
  if (branch.body.is_empty() || branch.condition.is(0)) return {};
  return branch.condition.is(1) ? branch.body : wrap(std::move(branch));
}

Stmt make(Store store) {
  for (Expr& position : store.index) position = broadcast(position, store.value.type().lanes);
  store.predicate = broadcast(store.predicate, store.value.type().lanes);
  return store.predicate.range().max == 0 ? Stmt() : wrap(std::move(store));
}

Stmt make(Allocate allocation) { return allocation.body.is_empty() ? Stmt() : wrap(std::move(allocation)); }

Stmt make(Prefetch prefetch) { return wrap(std::move(prefetch)); }

Stmt make(Barrier barrier) { return wrap(barrier); }

Stmt make(Block block) {
  std::vector<Stmt> flat;
  for (Stmt& statement : block.statements) {
    if (const auto* inner = statement.as<Block>()) {
      flat.insert(flat.end(), inner->statements.begin(), inner->statements.end());
    } else if (!statement.is_empty()) {
      flat.push_back(std::move(statement));
    }
  }
  if (flat.size() <= 1) return flat.empty() ? Stmt() : flat[0];
  return wrap(Block{std::move(flat)});
}

}  // namespace kiln
