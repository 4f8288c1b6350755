#include "ops/generic_schedule.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "ir/affine.h"
#include "ir/byte_operations.h"
#include "ir/factor_reduction.h"
#include "ir/traversal.h"
#include "ops/access_pattern.h"
#include "ops/extents.h"
#include "ops/generic_gpu_schedule.h"
#include "ops/implementations/tiling.h"
#include "ops/indexing.h"
#include "ops/lane_fold.h"
#include "ops/stride_analysis.h"

namespace kiln {
namespace {

// Instructions for one lane of an access that is not dense, with and without an address of its own to work out.
constexpr double gathered_cost = 6;
constexpr double strided_cost = 2;

double arithmetic(const Work& work) { return static_cast<double>(1 + count_arithmetic(work.values)); }

/// Roughly the instructions for one element, if `loop` is in the lanes. A strided access moves each lane alone.
double cost(const Work& work, const Expr& loop, int64_t lanes) {
  const double vectors_per_element =
      static_cast<double>(ceil_divide(iterations(loop), lanes)) / static_cast<double>(iterations(loop));
  double total = arithmetic(work) * vectors_per_element;
  for (const Expr& offset : work.offsets()) {
    const auto linear = as_linear(offset, loop);
    total += !linear ? gathered_cost : (linear->slope == 0 || linear->slope == 1 ? vectors_per_element : strided_cost);
  }
  return total;
}

int64_t lanes_for(const Computation& computation, const Target& target) {
  const std::vector<Tensor> stages = stages_of(computation.output, computation.bindings);
  // The back end narrows and looks up a whole register of bytes at once.
  if (is_byte(computation.output.type()) && std::ranges::none_of(stages, &Tensor::is_reduction))
    return target.vector_bytes;
  const bool stores_half = !computation.parameters.empty() && computation.parameters.front().type() == float16;
  if (stores_half && target.has(Feature::fullfp16) && std::ranges::none_of(stages, &Tensor::is_reduction))
    return target.lanes(float16);
  int64_t element_bytes = computation.output.type() == int16 ? 2 : 4;
  for (const Tensor& stage : stages) {
    // Indices are left out, because a dense access needs no vector of them.
    if (stage.type() != int64 || stage == computation.output)
      element_bytes = std::max(element_bytes, stage.type().bytes());
  }
  return target.vector_bytes / element_bytes;
}

class GenericScheduler {
 public:
  GenericScheduler(Computation& computation, const Target& target, Knobs& knobs)
      : computation_(computation),
        target_(target),
        knobs_(knobs),
        lanes_(lanes_for(computation, target)),
        nest_(computation) {}

  void run() {
    if (nest_.reduction.defined()) {
      schedule_reduction();
    } else {
      schedule_map();
    }
  }

 private:
  StageSchedule& stage() { return nest_.stage(); }

  /// The cheapest, unless tuning prefers one of the next two.
  Expr loop_for_lanes(const std::function<double(const Expr&)>& price) {
    Index loops(nest_.loops.rbegin(), nest_.loops.rend());
    std::ranges::stable_sort(loops, {}, price);
    std::vector<int64_t> ranks;
    for (int64_t rank = 1; rank < std::min<int64_t>(std::ssize(loops), 3); ++rank) {
      if (iterations(loops[rank]) > 1) ranks.push_back(rank);
    }
    return loops[knobs_.ask("lane_axis", ranks, 0)];
  }

  int64_t vectors_along(const Expr& loop, int64_t usual) {
    return knobs_.ask("vectors", doublings_below(std::min(iterations(loop) / lanes_, 2 * independent_vectors) + 1),
                      usual);
  }

  void schedule_map() {
    nest_.split_at_divisors();
    nest_.sort_loops();
    nest_.fuse_contiguous_loops(/*fuses_open=*/true);
    if (nest_.loops.empty()) return;
    const Expr vectorized = loop_for_lanes([&](const Expr& loop) { return cost(nest_.work, loop, lanes_); });
    // In a long loop that hardly computes, counting would be a large part of the work.
    const bool is_stream = iterations(vectorized) >= 256 * lanes_ && computation_.output.has_fixed_shape() &&
                           cost(nest_.work, vectorized, lanes_) * static_cast<double>(lanes_) < 12;
    const int64_t vectors = vectors_along(vectorized, is_stream ? independent_vectors : 1);
    const auto [vector, element] = stage().split(vectorized, lanes_ * vectors);
    const Index innermost = vectors > 1 ? split_into_vectors(stage(), element, lanes_) : Index{element};
    stage().vectorize(innermost.back());
    std::ranges::replace(nest_.loops, vectorized, vector);

    // In a transposition, the loop along which the strided side is contiguous goes just outside the lanes,
    // so that the cache lines that one vector touches serve the next ones too.
    const auto is_contiguous_across = [&](const Expr& loop) {
      return loop != vector && std::ranges::any_of(nest_.work.offsets(), [&](const Expr& offset) {
               return mean_stride(offset, vectorized) > 1 && mean_stride(offset, loop) == 1;
             });
    };
    if (std::ranges::any_of(nest_.loops, is_contiguous_across) && knobs_.ask_whether("follows_reads", true))
      std::ranges::stable_partition(nest_.loops, std::not_fn(is_contiguous_across));
    const double operations =
        cost(nest_.work, vectorized, lanes_) * static_cast<double>(computation_.output.element_capacity());
    arrange(operations, vector, innermost);
  }

  void schedule_reduction() {
    const Work term =
        nest_.terms(nest_.reduction).with(pair_up(nest_.reduction.stage().axes, computation_.output.stage().axes));
    const Index reduced = nest_.reduction.reduction().axes;
    const auto count = static_cast<double>(volume(nest_.reduction.reduction().extents).range().max);
    const auto across_cost = [&](const Expr& loop) {
      return count * cost(term, loop, lanes_) + cost(nest_.work, loop, lanes_);
    };
    const auto along_cost = [&](const Expr& loop) {
      const auto width = static_cast<uint64_t>(std::min(lanes_, iterations(loop)));
      const uint64_t combinations = std::has_single_bit(width) ? std::bit_width(width) : width;
      return count * cost(term, loop, lanes_) + 2 * static_cast<double>(combinations) + arithmetic(nest_.work);
    };
    if (nest_.loops.empty()) nest_.loops = {stage().fuse({})};
    const Expr across = loop_for_lanes(across_cost);
    const auto along = std::ranges::min_element(reduced, {}, along_cost);
    const auto outputs = static_cast<double>(computation_.output.element_capacity());
    if (along != reduced.end() && knobs_.ask_whether("terms_in_lanes", along_cost(*along) < across_cost(across))) {
      reduce_along_lanes(static_cast<size_t>(along - reduced.begin()), term, outputs * along_cost(*along));
    } else {
      reduce_across_lanes(across, outputs * across_cost(across));
    }
  }

  /// Each lane makes an output of its own. Several vectors at once hide the combiner's latency.
  void reduce_across_lanes(const Expr& vectorized, double operations) {
    const Index& axes = computation_.output.stage().axes;
    const auto dimension = static_cast<size_t>(std::ranges::find(axes, vectorized) - axes.begin());
    const auto [tile, element] = stage().split(vectorized, lanes_ * vectors_along(vectorized, independent_vectors));
    std::ranges::replace(nest_.loops, vectorized, tile);
    arrange(operations, tile, split_into_vectors(stage(), element, lanes_));

    StageSchedule& inner = computation_.schedule[nest_.reduction];
    inner.compute_at(computation_.output, nest_.loops.back());
    if (dimension == axes.size()) return;
    inner.reorder(join(nest_.reduction.reduction().axes,
                       split_into_vectors(inner, nest_.reduction.stage().axes[dimension], lanes_)));
  }

  /// The lanes share one output's terms, and are combined at the end.
  void reduce_along_lanes(size_t position, const Work& term, double operations) {
    const int64_t extent = iterations(nest_.reduction.reduction().axes[position]);
    const bool is_long = extent >= 4 * lanes_ * independent_vectors;  // Enough to repay combining more lanes.
    const int64_t width = std::min(extent, is_long ? lanes_ * independent_vectors : lanes_);
    const auto [partial, total] = factor_reduction(nest_.reduction, position, width);
    const bool folds =
        width > 1 && std::has_single_bit(static_cast<uint64_t>(width)) && knobs_.ask_whether("folds", true);
    const std::optional<LaneFold> fold = folds ? std::optional(LaneFold(partial)) : std::nullopt;
    nest_.set_output(replace_inputs(computation_.output, {{nest_.reduction, fold ? fold->total() : total}}));
    if (nest_.loops.empty()) nest_.loops = {stage().fuse({})};
    if (knobs_.ask_whether("follows_reads", true)) sort_by_reads(term);
    arrange(operations, {}, {});

    if (fold) {
      fold->schedule(computation_.schedule, computation_.output, nest_.loops.back(), lanes_);
    } else {
      computation_.schedule[total].compute_at(computation_.output, nest_.loops.back());
      computation_.schedule[total].unroll(total.reduction().axes[0]);
    }
    StageSchedule& inner = computation_.schedule[partial];
    inner.compute_at(computation_.output, nest_.loops.back());
    inner.peel(partial.reduction().axes.back());
    inner.reorder(join(partial.reduction().axes, split_into_vectors(inner, partial.stage().axes.back(), lanes_)));
  }

  /// A reduction reads far more than it writes, so its loops go in the order of the terms' memory.
  void sort_by_reads(const Work& term) {
    std::ranges::stable_sort(nest_.loops, std::greater(), [&](const Expr& loop) {
      double longest = iterations(loop) == 1 ? std::numeric_limits<double>::infinity() : 0;
      for (const Expr& offset : term.offsets()) longest = std::max(longest, mean_stride(offset, loop));
      return longest;
    });
  }

  /// Orders the loops, peels the one that may end in a partial tile, and makes tasks of the outermost.
  void arrange(double operations, const Expr& tiles, const Index& innermost) {
    if (tiles.defined()) stage().peel(tiles);
    int64_t wanted = is_worth_threads(static_cast<int64_t>(operations / 2)) ? 2 * tasks_wanted(target_) : 1;
    for (size_t depth = 0; depth < nest_.loops.size() && wanted > 1; ++depth) {
      const Expr loop = nest_.loops[depth];
      // Shares of a capacity that is no real bound would leave one task with all the work, and millions of idle trips.
      if (!is_fixed_or_open(computation_.output.shape()) && iterations(loop) >= loose_iterations) break;
      if (iterations(loop) > 2 * wanted) {
        const auto parts = stage().split_evenly(loop, wanted);
        if (loop == tiles) peel_parts(stage(), parts);
        nest_.loops[depth] = parts.inner;
        nest_.loops.insert(nest_.loops.begin() + static_cast<ptrdiff_t>(depth), parts.outer);
        wanted = 1;
      }
      stage().parallel(nest_.loops[depth]);
      if (nest_.is_fixed(loop)) wanted = ceil_divide(wanted, iterations(nest_.loops[depth]));
    }
    stage().reorder(join(nest_.loops, innermost));
  }

  static constexpr int64_t independent_vectors = 4;
  static constexpr int64_t loose_iterations = int64_t{1} << 19;

  Computation& computation_;
  const Target& target_;
  Knobs& knobs_;
  int64_t lanes_;
  OutputNest nest_;
};

}  // namespace

void schedule_generically(Computation& computation, const Target& target, Knobs& knobs) {
  if (target.gpu) {
    schedule_for_gpu(computation, *target.gpu, knobs);
  } else {
    GenericScheduler(computation, target, knobs).run();
  }
}

void schedule_generically(Computation& computation, const Target& target) {
  Knobs defaults;
  schedule_generically(computation, target, defaults);
}

}  // namespace kiln
