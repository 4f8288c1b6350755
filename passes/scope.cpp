#include "passes/scope.h"

#include <algorithm>

#include "ir/traversal.h"

namespace kiln {

Scope::Scope(const Stmt& body, const Index& also) : variables_(also.begin(), also.end()) {
  visit(body, [&](const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) variables_.insert(loop->variable);
  });
}

Scope::Separated Scope::separate(const Expr& index) const {
  Affine varying(index);
  Affine fixed = varying.extract([&](const Affine::Term& term) {
    return !reads_data(term.atom) &&
           std::ranges::none_of(parts({term.atom}), [&](const Expr& part) { return variables_.contains(part); });
  });
  return {std::move(fixed), varying.range()};
}

}  // namespace kiln
