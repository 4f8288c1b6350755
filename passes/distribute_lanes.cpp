#include "passes/distribute_lanes.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "ir/affine.h"
#include "ir/traversal.h"

namespace kiln {
namespace {

// What cl_intel_subgroups and cl_intel_subgroups_short ask of a block's address.
constexpr int64_t block_load_alignment = 4;
constexpr int64_t block_store_alignment = 16;

/// A private buffer whose element i is element i / width of `share` in thread i % width.
struct Distributed {
  Tensor share;
  int64_t width;
};

int64_t widest_store(const Stmt& body, const Tensor& buffer) {
  int64_t widest = 1;
  visit(body, [&](const Stmt& stmt) {
    const auto* store = stmt.as<Store>();
    if (store != nullptr && store->tensor == buffer) widest = std::max<int64_t>(widest, store->value.type().lanes);
  });
  return widest;
}

bool has_predicated_store(const Stmt& body, const Tensor& buffer) {
  bool found = false;
  visit(body, [&](const Stmt& stmt) {
    const auto* store = stmt.as<Store>();
    found = found || (store != nullptr && store->tensor == buffer && !store->predicate.is(1));
  });
  return found;
}

class Distributor {
 public:
  Distributor(const Kernel& kernel, int64_t sub_group)
      : parameters_(kernel.parameters), sub_group_(sub_group), lane_(axis("lane", sub_group)) {}

  [[nodiscard]] const Expr& lane() const { return lane_; }
  [[nodiscard]] const std::optional<Refusal>& refusal() const { return refusal_; }

  Stmt distribute(const Stmt& stmt) {
    if (const auto* store = stmt.as<Store>()) return distribute(*store);
    if (const auto* allocation = stmt.as<Allocate>(); allocation != nullptr && !allocation->is_shared) {
      return distribute(*allocation);
    }
    if (const auto* branch = stmt.as<If>()) return make(If{own(branch->condition), distribute(branch->body)});
    if (const auto* loop = stmt.as<For>()) {
      return make(For{loop->variable, own(loop->begin), own(loop->end), loop->kind, false, distribute(loop->body)});
    }
    return map_children(stmt, [&](const Stmt& child) { return distribute(child); });
  }

 private:
  Stmt distribute(const Allocate& allocation) {
    const Tensor& buffer = allocation.tensor;
    const int64_t width = widest_store(allocation.body, buffer);
    const Tensor share = buffer_for(buffer, buffer.name(), ceil_divide(buffer.capacity(0), width));
    private_.insert_or_assign(buffer, Distributed{share, width});
    owned_.clear();  // Copies of an unrolled body allocate the same tensor.
    const Stmt body = distribute(allocation.body);

    // All threads offer a value to a shuffle, even those whose lane nothing has written.
    Block statements;
    for (int64_t i = 0; i < (has_predicated_store(body, share) ? share.capacity(0) : 0); ++i) {
      statements.statements.push_back(make(Store{share, {i}, constant(share.type(), 0.0)}));
    }
    statements.statements.push_back(body);
    return make(Allocate{share, make(std::move(statements))});
  }

  Stmt distribute(const Store& store) {
    const int64_t lanes = store.value.type().lanes;
    const Expr value = own(store.value);
    Store result{store.tensor, {own(store.index[0])}, value, own(store.predicate)};
    if (const auto found = private_.find(store.tensor); found != private_.end()) {
      const auto& [share, width] = found->second;
      result.tensor = share;
      result.index = {lanes == 1 ? result.index[0] / width : slot_of(store.index[0], found->second)};
      if (lanes < width) {
        result.predicate = result.predicate && (lanes == 1 ? equal(lane_, own(store.index[0]) % width) : lane_ < lanes);
      }
    } else if (const auto base = block_base(store.tensor, result.index[0], result.predicate, block_store_alignment)) {
      return make(If{result.predicate, make(Store{store.tensor, {*base}, value, truth(true), true})});
    } else {
      result.predicate = result.predicate && lane_ < lanes;
    }
    return make(result);
  }

  /// This thread's lane of a vector. Threads beyond a narrow vector repeat its lanes, so their reads are in bounds.
  Expr own(const Expr& expr) {
    if (const auto known = owned_.find(expr); known != owned_.end()) return known->second;
    const int64_t lanes = expr.type().lanes;
    if (lanes > sub_group_) refusal_ = {fmt::format("a vector of {} lanes is wider than a sub-group", lanes)};
    Expr result;
    if (expr.op() == Op::broadcast) {
      result = own(expr.operand(0));
    } else if (expr.op() == Op::ramp) {
      // Not a `min`: given min(thread, n), Intel's CPU runtime gets the results of the threads beyond n wrong.
      result = own(expr.operand(0)) + own(expr.operand(1)) * (lane_ % lanes);
    } else if (expr.op() == Op::load) {
      result = private_.contains(expr.tensor()) ? read_private(expr) : read_memory(expr);
    } else {
      result = rebuild(expr, transformed(expr.operands(), [&](const Expr& operand) { return own(operand); }));
    }
    return owned_[expr] = result;
  }

  Expr read_private(const Expr& read) {
    const Distributed distributed = private_.at(read.tensor());
    const Expr index = own(read.operand(1));
    const Expr predicate = own(predicate_of(read));
    if (distributed.width == 1) return load(distributed.share, {index}, predicate);
    if (uses(index, lane_)) return load(distributed.share, {slot_of(read.operand(1), distributed)}, predicate);
    const Expr slot = index / distributed.width;
    const Expr offered = predicate.is(1) ? distributed.share[{slot}] : distributed.share.read_or({slot}, 0);
    return select(predicate, shuffle(offered, index % distributed.width), constant(offered.type(), 0.0));
  }

  Expr read_memory(const Expr& read) {
    const Tensor buffer = read.tensor();
    const Expr index = own(read.operand(1));
    const Expr predicate = own(predicate_of(read));
    if (const auto base = block_base(buffer, index, predicate, block_load_alignment)) {
      // A block load has no predicate, so one that is off reads the buffer's start.
      return select(predicate, block_load(buffer, select(predicate, *base, 0)), constant(buffer.type(), 0.0));
    }
    // An index that comes from data means nothing in the threads beyond the vector.
    const bool is_gather = read.type().is_vector() && reads_data(index);
    return load(buffer, {index}, is_gather ? predicate && lane_ < int64_t{read.type().lanes} : predicate);
  }

  /// Where each thread keeps its own lane of a vector of a private buffer.
  Expr slot_of(const Expr& index, const Distributed& distributed) {
    const bool is_dense = index.op() == Op::ramp && index.operand(1).is(1) && index.type().lanes <= distributed.width;
    if (is_dense && (index.operand(0) % distributed.width).is(0)) return own(index.operand(0)) / distributed.width;
    refusal_ = {fmt::format("a vector of {} is not aligned with the threads that hold it", distributed.share.name())};
    return 0;
  }

  /// The first element of an access that the whole sub-group can make as one block.
  [[nodiscard]] std::optional<Expr> block_base(const Tensor& buffer, const Expr& index, const Expr& predicate,
                                               int64_t alignment) const {
    const bool has_block_access = (buffer.type() == float32 || buffer.type() == float16 || buffer.type() == int32) &&
                                  buffer.capacity(0) >= sub_group_ &&
                                  std::ranges::find(parameters_, buffer) != parameters_.end();
    const auto linear = has_block_access && !uses(predicate, lane_) ? as_linear(index, lane_) : std::nullopt;
    if (!linear || linear->slope != 1 || !(linear->rest * buffer.type().bytes() % alignment).is(0)) return std::nullopt;
    return linear->rest;
  }

  const std::vector<Tensor>& parameters_;
  int64_t sub_group_;
  Expr lane_;
  std::unordered_map<Tensor, Distributed> private_;  ///< A width of 1 means that every thread holds all of the buffer.
  Substitution owned_;
  std::optional<Refusal> refusal_;
};

}  // namespace

OrRefusal<Kernel> distribute_lanes(const Kernel& kernel, int64_t sub_group) {
  Distributor distributor(kernel, sub_group);
  const Stmt body = distributor.distribute(kernel.body);
  if (const auto& refusal = distributor.refusal()) return *refusal;

  Kernel result = kernel;
  result.threads = kernel.threads * sub_group;
  result.sub_group = sub_group;
  result.thread = axis("thread", result.threads);
  result.body =
      substitute(body, {{kernel.thread, result.thread / sub_group}, {distributor.lane(), result.thread % sub_group}});
  return result;
}

}  // namespace kiln
