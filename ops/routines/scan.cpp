// Lines that are too few to fill the device are cut into spans. One kernel then adds up each span, the next level scans
// those totals, and a last kernel scans each span from its offset, so no work-group waits for another.

#include "ops/routines/scan.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "ir/routine.h"
#include "ops/indexing.h"
#include "ops/operators/views.h"
#include "ops/routines/threads.h"

namespace kiln {
namespace {

/// A tensor as [outer, length, inner], with positions along the length counted in the scan's direction.
struct Lines {
  Lines(const Shape& shape, const Scan& scan)
      : leading(slice_of(shape, 0, scan.axis)),
        trailing(tail(shape, scan.axis + 1)),
        length(shape[scan.axis]),
        is_reverse(scan.is_reverse) {}

  [[nodiscard]] Expr outer() const { return volume(leading); }
  [[nodiscard]] Expr inner() const { return volume(trailing); }
  [[nodiscard]] Index index(const Expr& outer, const Expr& position, const Expr& inner) const {
    const Expr along = is_reverse ? length - 1 - position : position;
    return join(unflatten(outer, leading), {along}, unflatten(inner, trailing));
  }

  Shape leading;
  Shape trailing;
  Expr length;
  bool is_reverse;
};

/// How one level's work is shared out.
struct Plan {
  bool is_across = false;  ///< Each thread walks lines of its own, rather than a work-group sharing one.
  int64_t threads = 1;
  int64_t block = 1;  ///< What a thread holds at once: a run of a line, or if across, of neighbouring lines.
  int64_t span = 1;
};

Plan plan_for_cpu(const Target& target, const Lines& lines, Type type) {
  constexpr int64_t task_elements = int64_t{1} << 16;  // Enough to be worth a second pass and another thread.
  const int64_t inner = lines.inner().range().max;
  const int64_t length = lines.length.range().max;
  // Long rows suit the prefetcher, as long as their carries stay in the nearest cache.
  const int64_t columns = std::min(inner, target.l1_bytes / 4 / type.bytes());
  const bool has_enough_lines = lines.outer().range().max >= ceil_divide(target.threads(), ceil_divide(inner, columns));
  return {.is_across = inner > 1,
          .block = inner > 1 ? columns : std::min<int64_t>(length, 8),
          .span = has_enough_lines ? length : task_elements / columns};
}

Plan plan_for_gpu(const Target& target, const Gpu& gpu, const Lines& lines) {
  constexpr int64_t block = 7;  // Odd, so that the threads' blocks start in different banks of shared memory.
  constexpr int64_t tiles_in_span = 4;
  constexpr int64_t steps_in_span = 64;
  const int64_t inner = lines.inner().range().max;
  const int64_t length = lines.length.range().max;
  const int64_t count = lines.outer().range().max * inner;
  const int64_t enough_work_groups = 8 * gpu.compute_units;
  // Neighbouring threads should read neighbouring elements, and a short line would leave most of a work-group idle.
  if (inner >= 16 || length <= 32) {
    const int64_t threads = work_group_size(target, count);
    return {
        .is_across = true, .threads = threads, .span = count >= enough_work_groups * threads ? length : steps_in_span};
  }
  const int64_t threads = work_group_size(target, ceil_divide(length, block));
  return {.threads = threads,
          .block = block,
          .span = count >= enough_work_groups ? length : tiles_in_span * threads * block};
}

/// Spans stay long enough that each level has far less work than the one before.
Plan tuned_plan(const Target& target, const Lines& lines, Type type, Knobs& knobs) {
  constexpr int64_t shortest_span = 64;
  Plan plan = target.gpu ? plan_for_gpu(target, *target.gpu, lines) : plan_for_cpu(target, lines, type);
  const int64_t length = lines.length.range().max;
  if (!plan.is_across) {
    plan.block = knobs.ask(
        "scan_block", target.gpu ? std::vector<int64_t>{1, 3, 5} : doublings_below(std::min<int64_t>(length, 32), 4),
        plan.block);
  } else if (!target.gpu) {
    plan.block =
        knobs.ask("scan_block",
                  doublings_below(lines.inner().range().max, std::max(plan.block / 8, target.lanes(type))), plan.block);
  }
  plan.span = knobs.ask("span", doublings_below(2 * length, std::max(shortest_span, length / 256)), plan.span);
  return plan;
}

/// Where any sum of up to `count` elements of `x` lies.
Range range_of_sums(const Tensor& x, const Expr& count) {
  const Range all = Range::of(x.type());
  const Range sums = x.range() * Range{0, count.range().max};
  return x.type().is_integer() && sums.is_bounded() && all.contains(sums) ? sums : all;
}

/// One kernel's walk over every span. The tensors that it lacks are left out of the work.
struct Pass {
  Tensor offsets;  ///< Read: what precedes each span, as [outer, span, inner].
  Tensor sums;     ///< Written: the running sums.
  Tensor totals;   ///< Written: each span's sum, as [outer, span, inner].
};

class Level {
 public:
  Level(const Target& target, const Tensor& x, const Scan& scan, Knobs& knobs)
      : target_(target),
        x_(x),
        lines_(x.shape(), scan),
        plan_(tuned_plan(target, lines_, x.type(), knobs)),
        spans_(has_spans() ? ceil_divide(lines_.length, plan_.span) : Expr(1)),
        range_(range_of_sums(x, lines_.length)),
        is_exclusive_(scan.is_exclusive) {}

  [[nodiscard]] bool has_spans() const { return lines_.length.range().max > plan_.span; }
  [[nodiscard]] Tensor one_for_each_span(std::string name) const {
    return placeholder(std::move(name), x_.type(), {lines_.outer(), spans_, lines_.inner()}, range_);
  }
  [[nodiscard]] Kernel kernel(const Pass& pass) const { return plan_.is_across ? across(pass) : along(pass); }

 private:
  [[nodiscard]] Expr zero() const { return constant(x_.type(), 0); }
  [[nodiscard]] Expr length_of(const Expr& span) const { return min(lines_.length - span * plan_.span, plan_.span); }
  static std::string name_of(const Pass& pass) { return pass.sums.defined() ? "prefix_sum" : "span_totals"; }

  /// A work-group takes one span of one line, a tile at a time.
  [[nodiscard]] Kernel along(const Pass& pass) const {
    const Shape grid = {lines_.outer(), spans_, lines_.inner()};
    WorkGroup group(target_, name_of(pass), volume(grid), plan_.threads);
    const Index own = unflatten(group.number(), grid);
    const Variable carry = group.variable("carry", pass.offsets.defined() ? pass.offsets[own] : zero(), range_);
    const int64_t tile = plan_.threads * plan_.block;
    const auto take = [&](const Expr& number, const Expr& count) {
      const Expr first = own[1] * plan_.span + number * tile;
      scan_tile(group, pass.sums, carry, count, [&](const Expr& i) { return lines_.index(own[0], first + i, own[2]); });
    };
    const Expr length = length_of(own[1]);
    if (plan_.threads == 1) {
      // A lone thread would spend more on guards than on sums, so whole tiles get code of their own.
      group.repeat("tile", 0, length / tile, [&](const Expr& number) { take(number, tile); });
      group.when(0 < length % tile, [&] { take(length / tile, length % tile); });
    } else {
      group.repeat("tile", 0, ceil_divide(length, tile),
                   [&](const Expr& number) { take(number, length - number * tile); });
    }
    if (pass.totals.defined()) group.store(pass.totals, own, carry);
    return std::move(group).finish();
  }

  /// The three phases, on `count` elements. They pass through a buffer, so that memory is read and written in order.
  void scan_tile(WorkGroup& group, const Tensor& sums, const Variable& carry, const Expr& count,
                 const std::function<Index(const Expr&)>& index_of_element) const {
    const Tensor tile = group.buffer("tile", x_.type(), plan_.threads * plan_.block, range_);
    const auto in_order = [&](const WorkGroup::LoopBody& body) {
      group.for_threads([&](const Expr& thread) {
        group.repeat(
            "round", 0, plan_.block, [&](const Expr& round) { body(round * plan_.threads + thread); },
            LoopKind::unrolled);
      });
    };
    in_order([&](const Expr& i) {
      group.store(tile, {i}, zero());
      group.when(i < count, [&] { group.store(tile, {i}, x_[index_of_element(i)]); });
    });
    const ThreadSums blocks = scan_threads(group, x_.type(), range_, [&](const Expr& thread) -> Expr {
      const Variable sum = group.variable("sum", zero(), range_);
      const auto add = [&](const Expr& i) {
        const Index own = {thread * plan_.block + i};
        const Expr element = group.let("element", tile[own]);
        group.store(tile, own, is_exclusive_ ? Expr(sum) : sum + element);
        group.assign(sum, sum + element);
      };
      group.repeat("i", 0, plan_.block, add, LoopKind::unrolled);
      return sum;
    });
    if (sums.defined()) {
      in_order([&](const Expr& i) {
        const Expr offset = carry + blocks.before(i / plan_.block);
        group.when(i < count, [&] { group.store(sums, index_of_element(i), offset + tile[{i}]); });
      });
    }
    group.assign(carry, carry + blocks.total());
  }

  /// A thread takes one span of a block of neighbouring lines, a row at a time.
  [[nodiscard]] Kernel across(const Pass& pass) const {
    const Shape grid = {lines_.outer(), spans_, ceil_divide(lines_.inner(), plan_.block)};
    WorkGroup group(target_, name_of(pass), ceil_divide(volume(grid), plan_.threads), plan_.threads);
    group.for_threads([&](const Expr& thread) {
      const Expr number = group.number() * plan_.threads + thread;
      group.when(number < volume(grid), [&] { scan_rows(group, pass, unflatten(number, grid)); });
    });
    return std::move(group).finish();
  }

  void scan_rows(WorkGroup& group, const Pass& pass, const Index& own) const {
    const Tensor carries = group.buffer("carries", x_.type(), plan_.block, range_);
    const Expr first = own[2] * plan_.block;
    const Expr columns = plan_.block == 1 ? Expr(1) : min(lines_.inner() - first, plan_.block);
    in_vectors(group, columns, [&](const Expr& i) {
      group.store(carries, {i}, pass.offsets.defined() ? pass.offsets[with(own, 2, first + i)] : zero());
    });
    group.repeat("row", 0, length_of(own[1]), [&](const Expr& row) {
      in_vectors(group, columns, [&](const Expr& i) {
        const Index element = lines_.index(own[0], own[1] * plan_.span + row, first + i);
        const Expr next = carries[{i}] + x_[element];
        if (pass.sums.defined()) group.store(pass.sums, element, is_exclusive_ ? carries[{i}] : next);
        group.store(carries, {i}, next);
      });
    });
    if (!pass.totals.defined()) return;
    in_vectors(group, columns, [&](const Expr& i) { group.store(pass.totals, with(own, 2, first + i), carries[{i}]); });
  }

  /// Counts up to `count` in whole vectors, and then one by one.
  void in_vectors(WorkGroup& group, const Expr& count, const WorkGroup::LoopBody& body) const {
    const int64_t width = target_.lanes(x_.type());
    group.repeat("vector", 0, count / width, [&](const Expr& vector) {
      group.repeat("i", 0, width, [&](const Expr& i) { body(vector * width + i); }, LoopKind::vectorized);
    });
    group.repeat("i", count / width * width, count, body, count.as_integer() ? LoopKind::unrolled : LoopKind::serial);
  }

  const Target& target_;
  Tensor x_;
  Lines lines_;
  Plan plan_;
  Expr spans_;
  Range range_;
  bool is_exclusive_;
};

}  // namespace

std::vector<Kernel> prefix_sum_kernels(const Target& target, const Tensor& x, const Tensor& result, const Scan& scan,
                                       Knobs& knobs) {
  const Level level(target, x, scan, knobs);
  if (!level.has_spans()) return {level.kernel({.sums = result})};
  const Tensor totals = level.one_for_each_span("totals");
  const Tensor offsets = level.one_for_each_span("offsets");
  Knobs defaults;
  std::vector<Kernel> kernels =
      prefix_sum_kernels(target, totals, offsets, {.axis = 1, .is_exclusive = true}, defaults);
  kernels.insert(kernels.begin(), level.kernel({.totals = totals}));
  kernels.push_back(level.kernel({.offsets = offsets, .sums = result}));
  return kernels;
}

Tensor prefix_sum(const Tensor& x, const Scan& scan) {
  if (x.element_capacity() == 0) return x;
  const auto build = [](const Scan& settings, const Target& target, const std::vector<Tensor>& operands,
                        const Tensor& result,
                        Knobs& knobs) { return prefix_sum_kernels(target, operands[0], result, settings, knobs); };
  return make_routine(placeholder("sums", x.type(), x.shape(), range_of_sums(x, x.extent(scan.axis))),
                      {"prefix_sum", {x}, {scan, build}});
}

}  // namespace kiln
