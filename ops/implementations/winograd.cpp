#include "ops/implementations/winograd.h"

#include <fmt/format.h>

#include "ir/byte_operations.h"
#include "ops/extents.h"
#include "ops/implementations/algorithms.h"
#include "ops/implementations/polyphase.h"
#include "ops/implementations/tiling.h"
#include "ops/implementations/winograd_guard.h"
#include "ops/indexing.h"

namespace kiln {
namespace {

// Of the restored stages. The products have their point in the first one's place.
constexpr size_t row_axis = 3;
constexpr size_t column_axis = 4;

/// Each transform unrolls only the axis that it works along. That keeps its factors in registers, and its code short.
class Winograd {
 public:
  Winograd(const Primitive& convolution, WinogradTiling tiling, const WinogradBlocks& blocks, const ProductSize& size,
           const Microkernel& kernel, int64_t lanes, Precision precision)
      : tiling_(std::move(tiling)),
        blocks_(blocks),
        depth_lanes_(lanes),
        size_(size),
        kernel_(kernel),
        inputs_(spread_inputs()),
        stages_(define_product(as_product(), size, kernel)),
        products_(compute(
            stages_.total.shape(), [&](const Index& i) { return cast(tiling_.type(), stages_.total[i]); }, "products")),
        outputs_(tiling_.restore(products_, row_axis)),
        screen_(tiling_, inputs_.second, lanes, precision),
        guarded_(
            convolution, tiling_, [&](const Expr& image, const Expr& tile) { return screen_.is_spoilt(image, tile); },
            [&](const Index& i) {
              return outputs_.second[{i[0], i[2] / size_.rows, i[1] / size_.columns, i[3], i[4], i[2] % size_.rows,
                                      i[1] % size_.columns}];
            }) {}

  [[nodiscard]] Implementation implement(const Tensor& plain_weights) const {
    std::vector<Tensor> safeguards = screen_.reductions();
    safeguards.push_back(guarded_.direct);
    return {.result = tiling_.assemble([&](const Index& i) { return guarded_.outputs[i]; }),
            .prepared = {plain_weights, stages_.panels},
            .schedule = [self = *this](Schedule& all, const Tensor& output) { self.schedule(all, output); },
            .safeguards = safeguards};
  }

 private:
  [[nodiscard]] WinogradTiling::Transform spread_inputs() const {
    const auto [first, second] = tiling_.spread_inputs(size_.rows);
    if (size_.conversion != LeftConversion::to_bf16) return {first, second};
    return {
        first,
        compute(second.shape(), [&, &spread = second](const Index& i) { return to_bf16(spread[i]); }, second.name())};
  }

  /// total[image, block, batch of filters, point, tile, filter].
  [[nodiscard]] Contraction as_product() const {
    const int64_t batches = ceil_divide(tiling_.filters(), size_.columns);
    Contraction product{.left = inputs_.second,
                        .accumulator = tiling_.type(),
                        .batch = {tiling_.images(), inputs_.second.extent(1), batches, tiling_.points()},
                        .rows = size_.rows,
                        .columns = size_.columns,
                        .depth = tiling_.depth(),
                        .positions = size_.rows,
                        .matrices = {batches, tiling_.points()},
                        .has_spare_columns = true};
    product.left_index = [](const Index& batch, const Expr& tile, const Index& /*tap*/, const Expr& channel) {
      return Index{batch[0], batch[1], tile, batch[3], channel};
    };
    product.matrix_of = [](const Index& batch) { return tail(batch, 2); };
    const int64_t columns = (batches - 1) * size_.columns + round_up(size_.columns, kernel_.width());
    product.right = [this, weight = tiling_.spread_weights(columns)](const Index& matrix, const Expr& filter,
                                                                     const Index& /*tap*/, const Expr& channel,
                                                                     const Expr& /*is_wanted*/) {
      return cast(tiling_.type(), weight(matrix[1], matrix[0] * size_.columns + filter, channel));
    };
    return product;
  }

  void schedule(Schedule& all, const Tensor& output) const {
    StageSchedule& stage = all[output];
    const Index& axes = output.stage().axes;
    const WinogradTiling::Loops pixel = tiling_.split_into_tiles(stage, output);
    const auto [block, tile] = stage.split(pixel.tile, size_.rows);
    const auto [batch, filter] = stage.split(axes[1], size_.columns);
    const auto [group, member] = stage.split(batch, ceil_divide(iterations(batch), blocks_.groups));
    const auto [vector, lane] = stage.split(filter, kernel_.lanes);
    stage.reorder({axes[0], block, group, member, tile, vector, pixel.row, pixel.column, lane});
    for (const Expr& loop : {axes[0], block, group}) stage.parallel(loop);
    stage.peel(vector);
    stage.vectorize(lane);

    all[inputs_.second].compute_at(output, group);
    schedule_inputs(all);
    screen_.schedule(all, output, group);

    const Index& own = products_.stage().axes;
    all[products_].compute_at(output, member);
    all[products_].store_staggered(own, cache_line_bytes / products_.type().bytes());
    ProductLoops loops{Index(own.begin(), own.end() - 2), {}, own[4], own[5], {batch, own[3]}};
    if (size_.has_open_rows) loops.rows_in_use = clamp(tiling_.tiles() - block * size_.rows, 1, size_.rows);
    schedule_product(all, products_, loops, stages_, size_, kernel_);
    for (const Tensor& product : {products_, stages_.total, stages_.tile}) {
      const auto last = product.stage().axes.end();
      all[product].compute_only(tiling_.is_used(last[-5] * size_.rows + last[-2]));
    }
    if (blocks_.output_prefetch == OutputPrefetch::tile_ahead) {
      const Index place = tiling_.place_of(pixel.tile + 1, pixel.row, pixel.column);
      stage.prefetch(lane, {output, join({axes[0], axes[1]}, place), CacheLevel::l2});
    } else if (blocks_.output_prefetch == OutputPrefetch::with_products) {
      const Index place = tiling_.place_near(block * size_.rows + own[4], own[3]);
      all[products_].prefetch(all[products_].loops().back().variable,
                              {output, join({axes[0], batch * size_.columns + own[5]}, place), CacheLevel::l2});
    }

    all[outputs_.first].compute_at(output, vector);
    schedule_restoring(all[outputs_.first], outputs_.first, row_axis);
    all[outputs_.second].compute_at(output, pixel.row);
    schedule_restoring(all[outputs_.second], outputs_.second, column_axis);
    guarded_.schedule(all, output, pixel.row, true);
  }

  void schedule_inputs(Schedule& all) const {
    const Tensor& spread = inputs_.second;
    const Index& axes = spread.stage().axes;
    StageSchedule& stage = all[spread];
    stage.compute_only(tiling_.is_used(axes[1] * size_.rows + axes[2]));
    const auto [phase, channel] = stage.split(axes[4], tiling_.channels());
    const auto [vector, lane] = stage.split(channel, depth_lanes_);
    const StageSchedule::Parts point = stage.split(axes[3], tiling_.across().points());
    stage.reorder({phase, vector, point.outer, point.inner, lane});
    stage.peel(vector);
    stage.unroll(point.inner);
    stage.vectorize(lane);
    stage.store_staggered(axes, cache_line_bytes / spread.type().bytes());

    const Index& own = inputs_.first.stage().axes;
    StageSchedule& first = all[inputs_.first];
    first.compute_at(spread, vector);
    const auto [row, column] = first.split(own[3], tiling_.across().points());
    first.reorder({own[4], column, row});
    first.unroll(row);
    first.vectorize(own[5]);
  }

  /// `unrolled` is the axis along which the stage transforms.
  static void schedule_restoring(StageSchedule& stage, const Tensor& restored, size_t unrolled) {
    const Index& axes = restored.stage().axes;
    stage.reorder({axes[5], axes[unrolled == row_axis ? column_axis : row_axis], axes[unrolled]});
    stage.unroll(axes[unrolled]);
    stage.vectorize(axes[6]);
  }

  WinogradTiling tiling_;
  WinogradBlocks blocks_;
  int64_t depth_lanes_;
  ProductSize size_;
  Microkernel kernel_;
  WinogradTiling::Transform inputs_;
  ProductStages stages_;
  Tensor products_;
  WinogradTiling::Transform outputs_;
  BlockScreen screen_;
  GuardedOutputs guarded_;
};

/// In a small image, the transformed weights take longer to fetch than the direct sum does.
void add_small_case(Implementation& implementation, Workload workload, double share) {
  const Expr pixels = volume(output_extents(*window_of(workload.primitive)));
  const int64_t most_pixels = extent_at(pixels, share);
  workload.size_share = share / 2;
  const auto candidate = std::get<Candidate>(direct_candidate(workload));
  const auto direct = std::get<Implementation>(candidate.implement(candidate.defaults()));
  implementation.prepared.insert(implementation.prepared.end(), direct.prepared.begin(), direct.prepared.end());
  implementation.small_case = {
      .applies = pixels <= most_pixels,
      .replaced = implementation.result,
      .result = direct.result,
      .schedule = direct.schedule,
      .reason = fmt::format("runs in place of the next kernel if an output has at most {} pixels", most_pixels),
      .knobs = candidate.defaults()};
}

}  // namespace

OrRefusal<Candidate> winograd_candidate(const Workload& workload) {
  if (auto objection = objection_to_winograd(workload)) return *std::move(objection);
  if (workload.is_one_row) return Refusal{"a tile spans several lines"};
  const Workload sized = at_size_for_winograd(workload).value_or(workload);
  constexpr int64_t most_split_elements = 1 << 26;
  if (const Tensor phases = with_channels_in_lanes(sized).input;
      phases.defined() && sized.expected_elements(phases) > most_split_elements)
    return Refusal{"a channels-last copy of the input would take over 256 MiB"};
  const auto implement = [sized](KnobValues knobs) -> OrRefusal<Implementation> {
    const WinogradBlocks blocks = winograd_blocks_from(knobs);
    Workload stored = sized;
    const Tensor plain_weights = store_plain_weights(stored.primitive);
    const auto [convolution, phases] = with_channels_in_lanes(stored);
    const WinogradTiling tiling(convolution, blocks.points);
    const ProductSize size = product_at_point(tiling, blocks, sized);
    // Each panel serves all of a block's tiles while it is in L1, and the next is fetched meanwhile.
    knobs.insert({{"chunks", least_chunks(size)}, {"column_block", 1}, {"row_block", size.rows}});
    const OrRefusal<Microkernel> kernel = microkernel_from(knobs, size, sized.target);
    if (const auto* refusal = std::get_if<Refusal>(&kernel)) return *refusal;
    Implementation implementation = Winograd(stored.primitive, tiling, blocks, size, std::get<Microkernel>(kernel),
                                             sized.target.lanes(tiling.type()), sized.numerics.precision)
                                        .implement(plain_weights);
    if (phases.defined()) add_split(implementation, phases, sized.target);
    if (const auto share = share_too_small_for(blocks, sized)) add_small_case(implementation, stored, *share);
    return implementation;
  };
  return Candidate{"tiles of outputs share their multiplications", winograd_knobs(sized), implement};
}

}  // namespace kiln
