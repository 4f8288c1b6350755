#include "passes/loop_nest.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

namespace kiln {
namespace {

class Nest {
 public:
  Nest(const NestRequest& request, const StageSchedule& schedule, const Bindings& bindings, Substitution& meanings)
      : request_(request), schedule_(schedule), bindings_(bindings), meanings_(meanings) {
    start();
    // One at a time, so that each step simplifies under the ranges that the last one gave.
    for (const auto& transform : schedule.transforms()) std::visit([&](const auto& step) { apply(step); }, transform);
  }

  [[nodiscard]] std::optional<Refusal> objection() const {
    for (const ScheduledLoop& loop : schedule_.loops()) {
      const auto refuse = [&](std::string_view fault) {
        return Refusal{fmt::format("loop {} of {} {}", loop.variable.node().name, request_.stage.name(), fault)};
      };
      const bool is_counted = loop.kind != LoopKind::serial && loop.kind != LoopKind::parallel;
      const bool is_concurrent = loop.kind != LoopKind::serial && loop.kind != LoopKind::unrolled;
      if (is_counted && !extents_.at(loop.variable).as_integer())
        return refuse("has a run-time extent; split it first");
      if (is_concurrent && loop.reduces) return refuse("carries a reduction, so it must run in order");
      if (loop.kind == LoopKind::vectorized && &loop != &schedule_.loops().back())
        return refuse("is vectorized but not innermost");
      if (loop.kind == LoopKind::parallel && schedule_.attachment())
        return refuse("is parallel, but its stage is attached");
      if (loop.kind == LoopKind::threaded && schedule_.attachment() && !schedule_.is_shared())
        return refuse("is bound to threads, but each thread has its own copy of the stage; share it");
      if (loop.double_buffer && (is_concurrent || loop.peel))
        return refuse("is double-buffered, so it must run in order and in one piece");
    }
    if (branches() && depth_of_loops(value_.operand(0), schedule_.loops()) > 0)
      return Refusal{fmt::format("{} branches on a condition that varies within its region", request_.stage.name())};
    return std::nullopt;
  }

  Stmt build() {
    for (const auto& [name, loop] : loops_) meanings_[name] = loop;
    for (const auto& [name, meaning] : retired_) meanings_[name] = meaning;
    const Tensor& buffer = request_.destination.buffer;
    const std::span loops(schedule_.loops());
    const auto storing = [&](const Expr& value) {
      return wrap(loops, guards_, make(Store{buffer, {offset_}, cast(buffer.type(), value)}), true);
    };
    if (branches())
      return make(Block{{storing(value_.operand(2)), make(If{value_.operand(0), storing(value_.operand(1)), true})}});
    if (!request_.stage.is_reduction()) return storing(value_);

    const auto first_reducing = std::ranges::find(loops, true, &ScheduledLoop::reduces);
    const std::span shared(loops.begin(), first_reducing);
    const std::span updating(first_reducing, loops.end());
    std::vector<ScheduledLoop> initialising;
    std::ranges::copy_if(updating, std::back_inserter(initialising),
                         [](const ScheduledLoop& loop) { return !loop.reduces; });

    std::vector<Expr> shared_guards;
    std::vector<Expr> inner_guards;
    for (const Expr& guard : guards_) (depth_of(guard, updating) == 0 ? shared_guards : inner_guards).push_back(guard);
    const Combiner combiner = request_.stage.reduction().combiner;
    const Stmt initialise =
        wrap(initialising, inner_guards, make(Store{buffer, {offset_}, identity(combiner, buffer.type())}), false);
    inner_guards.insert(inner_guards.end(), reduction_guards_.begin(), reduction_guards_.end());
    const Stmt update = wrap(updating, inner_guards,
                             make(Store{buffer, {offset_}, combine(combiner, buffer[{offset_}], value_)}), true);
    return wrap(shared, shared_guards, make(Block{{initialise, update}}), true);
  }

 private:
  [[nodiscard]] bool branches() const {
    return schedule_.branches() && request_.stage.is_map() && value_.op() == Op::select;
  }

  void start() {
    const Stage& stage = request_.stage.stage();
    const Shape shape = bound(request_.stage.shape());
    Index index;
    for (size_t d = 0; d < shape.size(); ++d)
      index.push_back(request_.origin[d] + add_loop(stage.axes[d], bound(request_.extents[d])));
    for (const Expr& unit : schedule_.unit_loops()) add_loop(unit, 1);
    Substitution arguments = pair_up(stage.axes, index);
    if (const auto& reduction = stage.reduction) {
      for (size_t d = 0; d < reduction->axes.size(); ++d) {
        arguments.emplace(reduction->axes[d], add_loop(reduction->axes[d], bound(reduction->extents[d])));
      }
      reduction_guards_ = conjuncts(bound(substitute(reduction->where, arguments)));
    }
    // A loop that runs to the actual extent needs no guard, but the ranges cannot show it.
    for (size_t d = 0; d < shape.size(); ++d) {
      if (request_.origin[d].is(0) && request_.extents[d] == request_.stage.extent(d)) continue;
      std::ranges::move(conjuncts(in_bounds({index[d]}, {shape[d]})), std::back_inserter(guards_));
    }
    if (request_.is_wanted) guards_.push_back(request_.is_wanted(index));
    std::ranges::move(conjuncts(bound(substitute(schedule_.is_wanted(), arguments))), std::back_inserter(guards_));
    value_ = bound(substitute(stage.value, arguments));
    offset_ = bound(request_.destination.offset(index));
  }

  void apply(const Split& split) {
    const Expr extent = extents_.at(split.whole);
    const int64_t factor = std::min(split.factor, std::max<int64_t>(extent.range().max, 1));
    const int64_t most_parts = ceil_divide(extent.range().max, factor);
    const bool shrinks = split.is_even && !extent.as_integer();
    const Expr length = shrinks ? ceil_divide(extent, most_parts) : Expr(factor);
    const Expr outer = add_loop(split.outer, shrinks ? Expr(most_parts) : ceil_divide(extent, factor));
    const Expr whole = outer * length + add_loop(split.inner, length);
    replace({{split.whole, whole}});
    (split.reduces ? reduction_guards_ : guards_).push_back(whole < extent);
  }

  void apply(const Fuse& fuse) {
    const Expr inner_extent = extents_.at(fuse.inner);
    const Expr fused = add_loop(fuse.fused, extents_.at(fuse.outer) * inner_extent);
    replace({{fuse.outer, fused / inner_extent}, {fuse.inner, fused % inner_extent}});
  }

  Expr add_loop(const Expr& name, const Expr& extent) {
    extents_[name] = extent;
    return loops_[name] = axis(name.node().name, extent);
  }

  /// Gives some of the schedule's variables values in terms of newer loops.
  void replace(const Substitution& values) {
    Substitution replacements;
    for (const auto& [name, value] : values) {
      replacements.emplace(loops_.at(name), value);
      retired_.emplace(name, loops_.at(name));
      loops_.erase(name);
    }
    const auto update = [&](Expr& expr) { expr = substitute(expr, replacements); };
    update(value_);
    update(offset_);
    std::ranges::for_each(guards_, update);
    std::ranges::for_each(reduction_guards_, update);
    for (auto& [name, meaning] : retired_) update(meaning);
  }

  [[nodiscard]] Expr bound(const Expr& expr) const { return read_buffers(expr, bindings_); }
  [[nodiscard]] Shape bound(Shape shape) const {
    for (Expr& extent : shape) extent = bound(extent);
    return shape;
  }

  /// How many of the loops must have been entered before the guard can be tested.
  [[nodiscard]] size_t depth_of(const Expr& guard, std::span<const ScheduledLoop> loops) const {
    // The other guards may be what keeps its loads in bounds.
    return reads_data(guard) ? loops.size() : depth_of_loops(guard, loops);
  }

  [[nodiscard]] size_t depth_of_loops(const Expr& expr, std::span<const ScheduledLoop> loops) const {
    size_t depth = loops.size();
    while (depth > 0 && !uses(expr, loops_.at(loops[depth - 1].variable))) --depth;
    return depth;
  }

  [[nodiscard]] Stmt wrap(std::span<const ScheduledLoop> loops, const std::vector<Expr>& guards, Stmt body,
                          bool with_prefetches) const {
    std::vector<std::vector<Expr>> guards_at(loops.size() + 1);
    for (const Expr& guard : guards) {
      if (reads_data(guard)) {
        body = make(If{guard, body});
      } else {
        guards_at[depth_of(guard, loops)].push_back(guard);
      }
    }
    for (size_t depth = loops.size(); depth > 0; --depth) {
      const ScheduledLoop& loop = loops[depth - 1];
      if (with_prefetches) body = make(Block{{prefetches_at(loop.variable), body}});
      body = make(If{all_of(guards_at[depth]), body});
      body = make(For{loops_.at(loop.variable), 0, extents_.at(loop.variable), loop.kind, loop.peel, body,
                      loop.double_buffer, loop.tensorize});
    }
    return make(If{all_of(guards_at[0]), body});
  }

  [[nodiscard]] Stmt prefetches_at(const Expr& loop) const {
    Block block;
    for (const auto& [place, prefetch] : schedule_.prefetches()) {
      if (place != loop) continue;
      Expr read = prefetch.tensor[prefetch.index];
      while (!bindings_.contains(read.tensor()))
        read = loads_in({inline_load(read)}).front();  // Through views and words.
      const Binding& binding = bindings_.at(read.tensor());
      block.statements.push_back(make(
          Prefetch{binding.buffer, {bound(substitute(binding.offset(index_of(read)), meanings_))}, prefetch.level}));
    }
    return make(std::move(block));
  }

  const NestRequest& request_;
  const StageSchedule& schedule_;
  const Bindings& bindings_;
  Substitution& meanings_;

  // Keyed by the schedule's variables, whose ranges cover the whole stage. The nest's own cover just its region.
  Substitution loops_;
  Substitution extents_;
  Substitution retired_;

  Expr value_;
  Expr offset_;
  std::vector<Expr> guards_;
  std::vector<Expr> reduction_guards_;  ///< These do not apply to initialisation.
};

}  // namespace

OrRefusal<Stmt> build_nest(const NestRequest& request, const StageSchedule& schedule, const Bindings& bindings,
                           Substitution& meanings) {
  Nest nest(request, schedule, bindings, meanings);
  if (auto refusal = nest.objection()) return std::move(*refusal);
  return nest.build();
}

}  // namespace kiln
