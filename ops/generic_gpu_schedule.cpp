#include "ops/generic_gpu_schedule.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "ir/affine.h"
#include "ir/factor_reduction.h"
#include "ops/access_pattern.h"
#include "ops/implementations/tiling.h"
#include "ops/indexing.h"
#include "ops/staged_transposition.h"
#include "ops/stride_analysis.h"
#include "ops/work_group_reduction.h"

namespace kiln {
namespace {

constexpr int64_t vector_lanes = 4;
constexpr int64_t any_stride = std::numeric_limits<int64_t>::max();
constexpr int64_t usual_threads = 128;
constexpr int64_t coalesced_threads = 32;  ///< As many as any family serves with one access to memory.

int64_t power_of_two_within(int64_t limit) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(limit, 1))));
}

/// Whether the loop divides into whole vectors in which no access steps by more than `most_stride`.
bool makes_vectors(const Work& work, const Expr& loop, int64_t most_stride) {
  if (iterations(loop) % vector_lanes != 0) return false;
  const Expr lane = axis("lane", vector_lanes);
  const Work split = work.with({{loop, axis("vector", iterations(loop) / vector_lanes) * vector_lanes + lane}});
  return std::ranges::all_of(split.offsets(), [&](const Expr& offset) {
    const auto linear = as_linear(offset, lane);
    return linear && 0 <= linear->slope && linear->slope <= most_stride;
  });
}

/// How many accesses would be scattered if adjacent threads took adjacent iterations of the loop.
int64_t scattered_accesses(const Work& work, const Expr& loop) {
  return std::ranges::count_if(work.offsets(), [&](const Expr& offset) { return mean_stride(offset, loop) > 1; });
}

class GpuScheduler {
 public:
  GpuScheduler(Computation& computation, const Gpu& gpu, Knobs& knobs)
      : computation_(computation), gpu_(gpu), knobs_(knobs), nest_(computation) {}

  void run() {
    if (nest_.reduction.defined() && give_work_groups_outputs()) return;
    give_threads_outputs();
  }

 private:
  /// A vector's lanes need no guard in a loop of fixed extent, which is worth more than a longer loop.
  void fuse_loops() {
    if (computation_.output.has_fixed_shape() || !suits_vectors()) nest_.fuse_contiguous_loops(/*fuses_open=*/false);
  }

  /// Where the output reads `total`, in terms of the loops as they are now.
  [[nodiscard]] Index index_into(const Tensor& total) const {
    const std::vector<Expr> loads = loads_in(nest_.work.values);
    return index_of(*std::ranges::find(loads, total, &Expr::tensor));
  }

  /// The dimension of `total` along which a loop moves.
  [[nodiscard]] size_t dimension_of(const Tensor& total, const Expr& loop) const {
    const Index index = index_into(total);
    return std::ranges::find_if(index, [&](const Expr& position) { return uses(position, loop); }) - index.begin();
  }

  [[nodiscard]] Work terms(const Tensor& total) const {
    return nest_.terms(total).with(pair_up(total.stage().axes, index_into(nest_.reduction)));
  }

  /// A small kernel waits for its slowest thread, so it is better off with more threads that each do less.
  [[nodiscard]] bool is_small() const {
    return computation_.output.element_capacity() < gpu_.compute_units * gpu_.most_threads * vector_lanes;
  }

  [[nodiscard]] bool suits_vectors() const {
    if (nest_.loops.empty() || !nest_.is_fixed(nest_.loops.back())) return false;
    const Expr& loop = nest_.loops.back();
    return mean_stride(nest_.work.store, loop) == 1 && makes_vectors(nest_.work, loop, any_stride) &&
           (!nest_.reduction.defined() || makes_vectors(terms(nest_.reduction), loop, 1)) &&
           knobs_.ask_whether("vectors", !is_small());
  }

  void give_threads_outputs() {
    const Tensor& reduction = nest_.reduction;
    nest_.split_at_divisors();
    nest_.sort_loops();
    if (!reduction.defined()) fuse_loops();
    if (!reduction.defined() && gpu_.shared_bytes > 0 && knobs_.ask_whether("staged", !is_small()) &&
        stage_transposition(computation_, nest_, gpu_))
      return;

    StageSchedule& stage = nest_.stage();
    Index lanes;
    if (suits_vectors()) {
      lanes = {nest_.split(nest_.loops.back(), vector_lanes).inner};
      nest_.loops.pop_back();
      stage.vectorize(lanes[0]);
    }
    stage.reorder(join(nest_.loops, lanes));
    const auto [task, thread] = stage.split(stage.fuse(nest_.loops), std::min(usual_threads, gpu_.most_threads));
    stage.parallel(task);
    stage.bind_to_threads(thread);
    if (!reduction.defined()) return;

    StageSchedule& inner = computation_.schedule[reduction];
    inner.compute_at(computation_.output, thread);
    if (lanes.empty()) return;
    const Expr& lane = reduction.stage().axes[dimension_of(reduction, lanes[0])];
    inner.reorder(join(reduction.reduction().axes, {lane}));
    inner.vectorize(lane);
  }

  /// Its `parts` are 1 if a thread for each output is better.
  [[nodiscard]] WorkGroupShape work_group_shape(const Tensor& flat) const {
    const Expr& along = flat.reduction().axes[0];
    const int64_t count = iterations(along);
    if (gpu_.shared_bytes == 0 || count < coalesced_threads) return {};
    const Work term = terms(flat);
    const int64_t side_by_side = nest_.loops.empty() ? 1 : iterations(nest_.loops.back());
    const int64_t spare = threads_to_fill(gpu_) / std::max<int64_t>(computation_.output.element_capacity(), 1);

    WorkGroupShape shape;
    shape.runs_along_terms =
        side_by_side == 1 || scattered_accesses(term, along) < scattered_accesses(term, nest_.loops.back());
    if (shape.runs_along_terms) {
      const bool is_long = count >= vector_lanes * coalesced_threads;
      if (spare < 2 && !is_long) return {};
      if (is_long && flat.reduction().extents[0].as_integer() && makes_vectors(term, along, 1))
        shape.lanes = vector_lanes;
      shape.parts = std::min({std::max(spare, coalesced_threads), count / shape.lanes / 2, gpu_.most_threads});
    } else {
      shape.parts = std::min({spare, count / 4, gpu_.most_threads / std::min(side_by_side, coalesced_threads / 2)});
    }
    shape.parts = power_of_two_within(shape.parts);
    shape.outputs = std::min(side_by_side, gpu_.most_threads / shape.parts);
    return shape;
  }

  bool give_work_groups_outputs() {
    const Tensor flat = flatten_reduction(nest_.reduction);
    const WorkGroupShape shape = work_group_shape(flat);
    if (shape.parts == 1 || !knobs_.ask_whether("shared_sums", true)) return false;
    const WorkGroupReduction work_group(flat, shape);
    nest_.set_output(replace_inputs(computation_.output, {{nest_.reduction, work_group.total()}}));

    StageSchedule& stage = nest_.stage();
    if (nest_.loops.empty()) nest_.loops = {stage.fuse({})};
    const Index& axes = computation_.output.stage().axes;
    const auto dimension = static_cast<size_t>(std::ranges::find(axes, nest_.loops.back()) - axes.begin());
    const Expr thread = nest_.split(nest_.loops.back(), shape.outputs).inner;
    stage.reorder(nest_.loops);
    for (const Expr& loop : nest_.loops) stage.parallel(loop);
    stage.bind_to_threads(thread);
    work_group.schedule(computation_.schedule, computation_.output, thread, dimension);
    return true;
  }

  Computation& computation_;
  const Gpu& gpu_;
  Knobs& knobs_;
  OutputNest nest_;
};

}  // namespace

void schedule_for_gpu(Computation& computation, const Gpu& gpu, Knobs& knobs) {
  GpuScheduler(computation, gpu, knobs).run();
}

}  // namespace kiln
