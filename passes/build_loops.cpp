#include "passes/build_loops.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "passes/loop_nest.h"
#include "passes/region.h"

namespace kiln {
namespace {

Index threaded_variables(const Stmt& body) {
  Index variables;
  visit(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (loop != nullptr && loop->kind == LoopKind::threaded) variables.push_back(loop->variable);
  });
  return variables;
}

/// Whether the making of a shared stage in `body` needs `stage`.
bool is_read_by_work_group(const Stmt& body, const Tensor& stage) {
  bool found = false;
  visit(body, [&](const Stmt& stmt) {
    const auto* allocation = stmt.as<Allocate>();
    if (allocation == nullptr || !allocation->is_shared) return;
    for (const Stmt& part : statements_of(allocation->body))
      found = found || (writes(part, allocation->tensor) && reads(part, stage));
  });
  return found;
}

/// A stage's dimensions in the order that its buffer holds them. By default, the vectorized one goes last.
std::vector<size_t> storage_order(const Tensor& stage, const StageSchedule& schedule) {
  std::vector<size_t> order(stage.rank());
  std::iota(order.begin(), order.end(), 0);
  if (const Index& given = schedule.layout().axes; !given.empty()) {
    const Index& axes = stage.stage().axes;
    ensure(std::ranges::is_permutation(given, axes), "a buffer's layout does not name each axis once");
    std::ranges::sort(order, {}, [&](size_t dimension) { return std::ranges::find(given, axes[dimension]); });
    return order;
  }
  if (schedule.loops().empty() || schedule.loops().back().kind != LoopKind::vectorized) return order;
  Expr source = schedule.loops().back().variable;
  for (const auto& transform : schedule.transforms() | std::views::reverse) {
    if (const auto* split = std::get_if<Split>(&transform); split != nullptr && split->inner == source)
      source = split->whole;
    if (const auto* fuse = std::get_if<Fuse>(&transform); fuse != nullptr && fuse->fused == source)
      source = fuse->inner;
  }
  std::ranges::stable_partition(order, [&](size_t dimension) { return stage.stage().axes[dimension] != source; });
  return order;
}

/// Short rows stay as they are. Longer ones start on a cache line, and reach at least half of the sets.
int64_t staggered(int64_t stride, int64_t line) {
  if (stride < 2 * line) return stride;
  const int64_t lines = ceil_divide(stride, line);
  return (lines % 4 == 0 ? lines + 1 : lines) * line;
}

Binding bind_region(const Tensor& stage, Region region, const StageSchedule& schedule) {
  const BufferLayout& layout = schedule.layout();
  const std::vector<size_t> order = storage_order(stage, schedule);
  if (!order.empty()) region.extents[order.back()] += layout.padding;
  std::vector<int64_t> strides(order.size());
  int64_t elements = 1;
  for (const size_t d : order | std::views::reverse) {
    if (layout.cache_line > 0 && region.extents[d] > 1) elements = staggered(elements, layout.cache_line);
    strides[d] = elements;
    elements *= region.extents[d];
  }
  return {buffer_for(stage, stage.name(), elements), [origin = region.origin, order, strides](const Index& index) {
            Expr offset = 0;
            for (const size_t d : order) offset = offset + (index[d] - origin[d]) * strides[d];
            return offset;
          }};
}

Region region_to_compute(const Tensor& stage, const StageSchedule& schedule, const Stmt& user, const Index& threads) {
  Region region = region_read(stage, user, threads);
  for (size_t d = 0; d < stage.rank(); ++d)
    region.extents[d] = round_up(region.extents[d], schedule.region_multiple(stage.stage().axes[d]));
  return region;
}

Stmt reading(const Stmt& user, const Tensor& stage, const Binding& local) {
  const Bindings redirection = {{stage, local}};
  return map_expressions(user, [&](const Expr& expr) { return read_buffers(expr, redirection); });
}

class LoopBuilder {
 public:
  explicit LoopBuilder(const Computation& computation)
      : computation_(computation),
        inlined_(inline_stages(computation.output, computation.bindings,
                               [&](const Tensor& stage) { return computation.schedule.find(stage) != nullptr; })) {}

  OrRefusal<Stmt> build() {
    const Tensor& output = computation_.output;
    const StageSchedule* given = computation_.schedule.find(output);
    const NestRequest request{inlined_.at(output), Index(output.rank(), 0), output.shape(),
                              computation_.bindings.at(output)};
    Stmt body = nest(request, given != nullptr ? *given : StageSchedule(output));

    const std::vector<Tensor> stages = stages_of(output, computation_.bindings);
    for (const Tensor& stage : stages | std::views::reverse) {
      if (refusal_ || stage == output || !reads(body, stage)) continue;
      const StageSchedule* schedule = computation_.schedule.find(stage);
      if (schedule != nullptr) body = attach(body, stage, *schedule);
      if (!refusal_ && reads(body, stage)) {
        refusal_ = {fmt::format("{} is not computed at a loop that encloses all of its uses", stage.name())};
      }
    }
    if (refusal_) return *refusal_;
    return body;
  }

 private:
  Stmt nest(const NestRequest& request, const StageSchedule& schedule) {
    OrRefusal<Stmt> result = build_nest(request, schedule, computation_.bindings, meanings_);
    if (auto* refusal = std::get_if<Refusal>(&result)) refusal_ = std::move(*refusal);
    return refusal_ ? Stmt() : std::get<Stmt>(result);
  }

  Stmt attach(const Stmt& body, const Tensor& stage, const StageSchedule& schedule) {
    const auto& attachment = schedule.attachment();
    const auto site = attachment ? meanings_.find(attachment->loop) : meanings_.end();
    if (site == meanings_.end()) return body;
    const Expr variable = site->second;
    const Index threads = schedule.is_shared() ? threaded_variables(body) : Index{};
    return rewrite(body, [&](const Stmt& stmt) {
      const auto* loop = stmt.as<For>();
      if (loop == nullptr || loop->variable != variable || !reads(stmt, stage)) return stmt;
      if (loop->kind == LoopKind::vectorized)
        refusal_ = {fmt::format("{} is computed at a vectorized loop", stage.name())};
      if (schedule.slides()) return produce_in_ring(*loop, stage, schedule);
      return map_children(stmt, [&](const Stmt& inner) { return produce_before(inner, stage, schedule, threads); });
    });
  }

  Stmt produce_before(const Stmt& user, const Tensor& stage, const StageSchedule& schedule, const Index& threads) {
    if (const auto* guard = user.as<If>(); guard != nullptr && !reads_data(guard->condition)) {
      return make(If{guard->condition, produce_before(guard->body, stage, schedule, threads)});
    }
    if (!schedule.is_shared() && is_read_by_work_group(user, stage))
      refusal_ = {
          fmt::format("{} is private to each thread, but a shared stage inside its loop reads it", stage.name())};
    const Region region = region_to_compute(stage, schedule, user, threads);
    const Binding local = bind_region(stage, region, schedule);
    const Stmt producer = nest({inlined_.at(stage), region.origin, to_shape(region.extents), local}, schedule);
    return make(Allocate{local.buffer, make(Block{{producer, reading(user, stage, local)}}), schedule.is_shared()});
  }

  /// The producer goes before any guard, because the next iteration relies on what this one makes.
  Stmt produce_in_ring(For loop, const Tensor& stage, const StageSchedule& schedule) {
    const Region region = region_to_compute(stage, schedule, loop.body, {});
    const std::optional<Slide> slide = slide_of(region, loop.variable);
    if (!slide || stage.rank() == 0 || loop.kind != LoopKind::serial || schedule.is_shared()) {
      refusal_ = {fmt::format("{} slides, but one thread does not move it steadily along one axis", stage.name())};
      return {};
    }
    const size_t along = slide->dimension;
    const int64_t length = region.extents[along];
    Region ring = region;
    ring.origin[along] = 0;
    Binding local = bind_region(stage, ring, schedule);
    local.offset = [=, offset = local.offset](Index index) {
      index[along] = index[along] % length;
      return offset(index);
    };
    const auto is_new = [&](const Index& index) {
      return (length - slide->step) * min(loop.variable, 1) <= index[along] - region.origin[along];
    };
    const Stmt producer = nest({inlined_.at(stage), region.origin, to_shape(region.extents), local, is_new}, schedule);
    loop.body = make(Block{{producer, reading(loop.body, stage, local)}});
    return make(Allocate{local.buffer, make(std::move(loop))});
  }

  const Computation& computation_;
  TensorMap inlined_;
  Substitution meanings_;
  std::optional<Refusal> refusal_;
};

}  // namespace

OrRefusal<Stmt> build_loops(const Computation& computation) { return LoopBuilder(computation).build(); }

}  // namespace kiln
