#pragma once

#include <unordered_set>

#include "ir/affine.h"
#include "ir/stmt.h"

namespace kiln {

/// Tells what changes while a statement runs from what is fixed outside it.
class Scope {
 public:
  /// `also` names variables from outside that are to count as changing.
  explicit Scope(const Stmt& body, const Index& also = {});

  /// index = fixed + something in `varying`. The constant term counts as varying.
  struct Separated {
    Affine fixed;
    Range varying;
  };
  [[nodiscard]] Separated separate(const Expr& index) const;

 private:
  std::unordered_set<Expr> variables_;
};

}  // namespace kiln
