#include "passes/double_buffer.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "ir/traversal.h"

namespace kiln {
namespace {

/// A shared buffer, and the nest of one store that fills it.
struct Staging {
  Tensor buffer;
  Stmt fill;
};

/// Takes the shared stages off the front of a loop's body, and their barriers with them.
std::vector<Staging> take_stagings(Stmt& body) {
  if (std::vector<Stmt> all = statements_of(body); all.back().as<Barrier>() != nullptr) {
    all.pop_back();
    body = make(Block{std::move(all)});
  }
  std::vector<Staging> stagings;
  for (const auto* scope = body.as<Allocate>(); scope != nullptr && scope->is_shared; scope = body.as<Allocate>()) {
    Block fill;
    Block rest;
    for (const Stmt& part : statements_of(scope->body)) {
      if (part.as<Barrier>() != nullptr && rest.statements.empty()) continue;
      (writes(part, scope->tensor) ? fill : rest).statements.push_back(part);
    }
    stagings.push_back({scope->tensor, make(std::move(fill))});
    body = make(std::move(rest));
  }
  return stagings;
}

bool is_plain_map(const Stmt& fill) {
  bool is_plain = true;
  visit(fill, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    const bool is_counted = loop != nullptr && loop->begin.is(0) && loop->end.as_integer();
    is_plain = is_plain && (is_counted || stmt.as<If>() != nullptr || stmt.as<Store>() != nullptr);
  });
  return is_plain;
}

/// A fill cut in two at its store, with registers in between.
class Relay {
 public:
  explicit Relay(const Staging& staging) : fill_(staging.fill) {
    Index loops;
    Shape extents;
    visit(fill_, [&](const Stmt& stmt) {
      if (const auto* store = stmt.as<Store>()) store_ = *store;
      if (const auto* loop = stmt.as<For>()) {
        loops.push_back(loop->variable);
        extents.push_back(loop->end);
      }
    });
    slot_ = flatten(loops, extents);
    // A conversion would have to wait for its load, so it is left for the second half.
    fetched_ = store_.value.op() == Op::cast ? store_.value.operand(0) : store_.value;
    registers_ = placeholder("next_" + staging.buffer.name(), fetched_.type(), {volume(extents)});
  }

  [[nodiscard]] const Tensor& registers() const { return registers_; }
  [[nodiscard]] Stmt fetch() const { return around({registers_, {slot_}, fetched_}); }
  [[nodiscard]] Stmt deliver() const {
    return around({store_.tensor, store_.index, cast(store_.value.type(), registers_[{slot_}])});
  }

 private:
  /// The fill's nest around another store, unrolled because registers have no addresses.
  [[nodiscard]] Stmt around(const Store& store) const {
    return rewrite(fill_, [&](const Stmt& stmt) {
      if (stmt.as<Store>() != nullptr) return make(store);
      const auto* loop = stmt.as<For>();
      if (loop == nullptr || loop->kind != LoopKind::serial) return stmt;
      return make(For{loop->variable, loop->begin, loop->end, LoopKind::unrolled, false, loop->body});
    });
  }

  Stmt fill_;
  Store store_;
  Expr slot_;
  Expr fetched_;
  Tensor registers_;
};

/// `stmt`, using one half of each doubled buffer in place of the original.
Stmt in_half(const Stmt& stmt, const TensorMap& doubled, const Expr& half) {
  const auto moved = [&](const Tensor& buffer, const Expr& offset) { return Index{half * buffer.extent(0) + offset}; };
  const Stmt reading = rewrite_expressions(stmt, [&](const Expr& part) {
    if (part.op() != Op::load || !doubled.contains(part.tensor())) return part;
    return load(doubled.at(part.tensor()), moved(part.tensor(), index_of(part)[0]), predicate_of(part));
  });
  return rewrite(reading, [&](const Stmt& inner) {
    const auto* store = inner.as<Store>();
    if (store == nullptr || !doubled.contains(store->tensor)) return inner;
    return make(Store{doubled.at(store->tensor), moved(store->tensor, store->index[0]), store->value});
  });
}

Stmt overlap(const For& loop, const std::vector<Staging>& stagings, const Stmt& use) {
  TensorMap doubled;
  std::vector<Tensor> registers;
  Block fill;
  Block fetch;
  Block deliver;
  for (const Staging& staging : stagings) {
    const Tensor& buffer = staging.buffer;
    doubled.emplace(buffer, placeholder(buffer.name(), buffer.type(), {2 * buffer.extent(0)}));
    const Relay relay(staging);
    registers.push_back(relay.registers());
    fill.statements.push_back(staging.fill);
    fetch.statements.push_back(relay.fetch());
    deliver.statements.push_back(relay.deliver());
  }
  const auto fill_for = [&](const Expr& iteration, const Block& block) {
    const Stmt body = substitute(make(block), {{loop.variable, iteration}});
    return make(If{iteration < loop.end, in_half(body, doubled, iteration % 2)});
  };

  const Expr next = loop.variable + 1;
  const Stmt barrier = make(Barrier{});
  Stmt body =
      make(Block{{fill_for(next, fetch), in_half(use, doubled, loop.variable % 2), fill_for(next, deliver), barrier}});
  for (const Tensor& tensor : registers) body = make(Allocate{tensor, body});
  body = make(For{loop.variable, loop.begin, loop.end, loop.kind, false, body});
  body = make(Block{{fill_for(loop.begin, fill), barrier, body}});
  for (const Staging& staging : stagings) body = make(Allocate{doubled.at(staging.buffer), body, true});
  return body;
}

}  // namespace

OrRefusal<Stmt> double_buffer(const Stmt& body) {
  std::vector<Tensor> shared;
  visit(body, [&](const Stmt& stmt) {
    if (const auto* scope = stmt.as<Allocate>(); scope != nullptr && scope->is_shared) shared.push_back(scope->tensor);
  });
  const auto can_run_early = [&](const Staging& staging) {
    return is_plain_map(staging.fill) &&
           std::ranges::none_of(shared, [&](const Tensor& buffer) { return reads(staging.fill, buffer); });
  };

  std::optional<Refusal> refusal;
  Stmt result = rewrite(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (loop == nullptr || !loop->double_buffer) return stmt;
    Stmt use = loop->body;
    const std::vector<Staging> stagings = take_stagings(use);
    if (!stagings.empty() && std::ranges::all_of(stagings, can_run_early)) return overlap(*loop, stagings, use);
    refusal = {
        fmt::format("loop {} is double-buffered, so it must start with shared stages that are unguarded maps of "
                    "the kernel's operands",
                    loop->variable.node().name)};
    return stmt;
  });
  if (refusal) return *refusal;
  return result;
}

}  // namespace kiln
