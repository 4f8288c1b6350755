#include "graph/passes/push_down_limits.h"

#include <algorithm>
#include <optional>
#include <set>
#include <unordered_map>

#include "ir/routine.h"

namespace kiln {
namespace {

/// min(select(p, a, b), k) => select(p, min(a, k), min(b, k)), which an If between a list and its slice calls for.
Expr with_min_inside(const Expr& part) {
  if (part.op() != Op::min || part.type() != int64) return part;
  for (const size_t side : {0, 1}) {
    const Expr& choice = part.operand(side);
    const Expr& bound = part.operand(1 - side);
    if (choice.op() == Op::select && bound.as_integer())
      return select(choice.operand(0), min(choice.operand(1), bound), min(choice.operand(2), bound));
  }
  return part;
}

/// Shows that no result of a graph changes if a routine's list keeps its first `limit` entries and loses some others.
class PrefixProof {
 public:
  PrefixProof(const Tensor& list, const Tensor& count, int64_t limit)
      : count_(count[{}]), any_count_(variable("count", {limit, count.range().max})), limit_(limit) {
    prefixes_[list] = {0, {1, limit}};
  }

  /// Takes the nodes that mention the count, in order. A node whose length follows the count keeps only a prefix too.
  bool admits(const Node& node, bool escapes) {
    Substitution cases = {{count_, any_count_}};
    std::vector<Expr> expressions = expressions_of(node.definition);
    const Shape& shape = node.value.shape();
    const auto varies = [&](const Expr& expr) { return uses(under(cases, expr), any_count_); };
    if (const auto length = std::ranges::find_if(shape, varies); length != shape.end()) {
      if (escapes || node.definition.is_routine()) return false;
      const auto dimension = static_cast<size_t>(length - shape.begin());
      expressions.erase(expressions.end() - (shape.end() - length));
      if (const Expr& position = node.definition.stage().axes[dimension]; position.range().max >= limit_)
        cases.emplace(position, axis("position", limit_));
      prefixes_[node.value] = {dimension, {0, limit_ - 1}};
    }
    return std::ranges::all_of(expressions, [&](const Expr& expr) {
      const Expr general = under(cases, expr);
      return !uses(general, any_count_) &&
             std::ranges::all_of(loads_in({general}), [&](const Expr& read) { return is_unchanged(read); });
    });
  }

  [[nodiscard]] bool is_shortened(const Tensor& value) const { return prefixes_.contains(value); }

 private:
  /// The part of a value that stays as it was.
  struct Prefix {
    size_t dimension = 0;
    Range positions;
  };

  static Expr under(const Substitution& cases, const Expr& expr) {
    return rewrite(substitute(expr, cases), with_min_inside);
  }

  [[nodiscard]] bool is_unchanged(const Expr& read) const {
    const auto prefix = prefixes_.find(read.tensor());
    if (prefix == prefixes_.end()) return true;
    const auto& [dimension, positions] = prefix->second;
    const Range reach = index_of(read)[dimension].range();
    return positions.min <= reach.min && reach.max <= positions.max;
  }

  Expr count_;
  Expr any_count_;  ///< A count that has reached the limit. Below it, nothing is lost.
  int64_t limit_;
  std::unordered_map<Tensor, Prefix> prefixes_;
};

/// The longest slice of anything whose length is the count, or 0 if there is none.
int64_t longest_slice(const Graph& graph, const Uses& all_uses, const Tensor& count) {
  int64_t longest = 0;
  for (const size_t user : all_uses.users(count)) {
    for (const Expr& extent : graph.nodes[user].value.shape()) {
      if (uses(extent, count[{}]) && extent.range().max < count.range().max)
        longest = std::max(longest, extent.range().max);
    }
  }
  return longest;
}

/// How many of a list's entries matter, if that is not all of them.
std::optional<int64_t> entries_read(const Graph& graph, const Uses& all_uses, const Tensor& list) {
  std::set<size_t> pending(all_uses.users(list).begin(), all_uses.users(list).end());
  const auto counter = std::ranges::find_if(pending, [&](size_t user) {
    const Tensor& definition = graph.nodes[user].definition;
    return definition.is_extent() && definition.stage().value == clamp(list[{0}], 0, list.capacity(0) - 1);
  });
  if (counter == pending.end()) return std::nullopt;
  const Tensor& count = graph.nodes[*counter].value;
  const int64_t limit = longest_slice(graph, all_uses, count);
  if (limit == 0 || all_uses.escapes(list) || all_uses.escapes(count)) return std::nullopt;

  const auto add_users = [&](const Tensor& value) {
    pending.insert(all_uses.users(value).begin(), all_uses.users(value).end());
  };
  pending.erase(counter);
  add_users(count);
  PrefixProof proof(list, count, limit);
  while (!pending.empty()) {
    const Node& node = graph.nodes[pending.extract(pending.begin()).value()];
    if (!proof.admits(node, all_uses.escapes(node.value))) return std::nullopt;
    if (proof.is_shortened(node.value)) add_users(node.value);
  }
  return limit;
}

}  // namespace

void push_down_limits(Graph& graph) {
  const Uses all_uses(graph);
  for (Node& node : graph.nodes) {
    if (!node.definition.is_routine()) continue;
    Routine routine = node.definition.routine();
    if (!routine.limit_operand) continue;
    const std::optional<int64_t> limit = entries_read(graph, all_uses, node.value);
    if (!limit) continue;
    Tensor& operand = routine.operands[*routine.limit_operand];
    operand = compute({}, [&](const Index&) { return min(operand.stage().value, *limit); }, operand.name());
    TensorNode limited = *node.definition.node();
    limited.routine = std::make_shared<const Routine>(std::move(routine));
    node.definition = make_tensor(std::move(limited));
  }
}

}  // namespace kiln
