// Each pass does its job, and keeps the result.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "ir/printer.h"
#include "ir/traversal.h"
#include "passes/region.h"
#include "tests/support/compiled_trials.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

template <typename Kind>
std::vector<Kind> all(const Kernel& kernel) {
  std::vector<Kind> found;
  visit(kernel.body, [&](const Stmt& stmt) {
    if (const auto* match = stmt.as<Kind>()) found.push_back(*match);
  });
  return found;
}

std::vector<int64_t> lanes_of_stores(const Kernel& kernel) {
  std::vector<int64_t> lanes;
  for (const Store& store : all<Store>(kernel)) lanes.push_back(store.value.type().lanes);
  return lanes;
}

bool has_predicates(const Kernel& kernel) {
  return std::ranges::any_of(all<Store>(kernel), [](const Store& store) { return store.predicate.range().min == 0; }) ||
         std::ranges::any_of(loads_in(all_expressions(kernel.body)),
                             [](const Expr& read) { return predicate_of(read).range().min == 0; });
}

Tensor doubled(const Tensor& source) {
  return compute(source.shape(), [&](const Index& i) { return source[i] * 2; }, "doubled");
}

Trial trial_of(const Tensor& output, const Arrays& known = {}) {
  Random random(1);
  return {output, with_random_inputs(output, random, known)};
}

Kernel lowered(const Trial& trial) { return std::get<Kernel>(trial.lower_checking_passes()); }
std::string refusal_of(const Trial& trial) { return std::get<Refusal>(trial.lower_checking_passes()).reason; }
Expr first_axis(const Tensor& stage) { return stage.stage().axes[0]; }

/// A padded convolution of 30 pixels, with an epilogue.
class Lowering : public testing::Test {
 protected:
  /// Computes the convolution in tiles, and returns the output's loops.
  StageSchedule::Parts tile(int64_t pixels) {
    const auto parts = trial[y].split(first_axis(y), pixels);
    trial[total].compute_at(y, parts.outer);
    trial[total].reorder({tap, first_axis(total)});
    return parts;
  }

  const Tensor x = placeholder("x", float32, {30});
  const Tensor w = placeholder("w", float32, {3});
  const Tensor total = reduce(Combiner::sum, {30}, {3}, [&](const Index& i, const Index& r) {
    const Index place = {i[0] + r[0] - 1};
    return Term{x[place] * w[r], in_bounds(place, x.shape())};
  });
  const Expr tap = total.reduction().axes[0];
  const Tensor y = doubled(total);
  Trial trial = trial_of(y);
};

TEST_F(Lowering, AllocatesOnlyATile) {
  tile(4);
  const std::vector<Allocate> allocations = all<Allocate>(lowered(trial));
  ASSERT_EQ(allocations.size(), 1);
  EXPECT_EQ(allocations[0].tensor.element_capacity(), 4);
}

TEST_F(Lowering, TestsAGuardOnlyOnce) {
  trial[total].compute_at(y, trial[y].split(first_axis(y), 4).inner);
  const Kernel kernel = lowered(trial);
  EXPECT_TRUE(all<If>(kernel).empty()) << to_string(kernel);
}

TEST(Sliding, ComputesOnlyWhatIsNewIntoARing) {
  const Tensor twice = doubled(placeholder("x", float32, {31}));
  const Tensor y = compute({15}, [&](const Index& i) { return twice[{2 * i[0]}] - twice[{2 * i[0] + 2}]; });
  Trial trial = trial_of(y);
  const auto [band, line] = trial[y].split(first_axis(y), 4);
  trial[y].parallel(band);
  trial[twice].compute_at(y, line);
  trial[twice].slide();
  const Kernel kernel = lowered(trial);
  EXPECT_EQ(all<Allocate>(kernel).at(0).tensor.element_capacity(), 3);
  EXPECT_THAT(to_string(kernel), HasSubstr(" in min(i0i, 1).."));

  trial[twice].compute_at(y, band);
  EXPECT_THAT(refusal_of(trial), HasSubstr("slides"));
}

TEST(Sliding, RefusesARegionThatMovesBackwards) {
  const Tensor twice = doubled(placeholder("x", float32, {9}));
  const Tensor y = compute({8}, [&](const Index& i) { return twice[{8 - i[0]}] - twice[{7 - i[0]}]; });
  Trial trial = trial_of(y);
  trial[twice].compute_at(y, first_axis(y));
  trial[twice].slide();
  EXPECT_THAT(refusal_of(trial), HasSubstr("slides"));
}

TEST_F(Lowering, LeavesNoGuardInAPeeledConvolution) {
  const auto [tiles, pixel] = tile(4);
  trial[y].vectorize(pixel);
  trial[total].unroll(tap);
  trial[total].vectorize(first_axis(total));
  EXPECT_TRUE(has_predicates(lowered(trial)));

  trial[y].peel(tiles);
  const Kernel kernel = lowered(trial);
  EXPECT_FALSE(has_predicates(kernel)) << to_string(kernel);
  EXPECT_TRUE(all<If>(kernel).empty()) << to_string(kernel);
  EXPECT_EQ(all<For>(kernel).size(), 1);
}

TEST_F(Lowering, TurnsPaddingIntoLoopBounds) {
  trial[total].compute_at(y, first_axis(y));
  const Kernel kernel = lowered(trial);
  EXPECT_TRUE(all<If>(kernel).empty());
  EXPECT_THAT(to_string(kernel), HasSubstr("for r0 in max(0, -i0 + 1)..min(3, -i0 + 31):"));
}

TEST_F(Lowering, DropsOnlyTheClampsThatTheBoundsDecide) {
  const auto lowered_with = [&](int64_t last) {
    const Tensor sum = reduce(Combiner::sum, {30}, {3}, [&](const Index& i, const Index& r) {
      const Expr place = i[0] + r[0] - 1;
      return Term{x[{min(max(place, 0), last)}] * w[r], in_bounds({place}, x.shape())};
    });
    const Tensor output = doubled(sum);
    Trial own = trial_of(output);
    own[sum].compute_at(output, first_axis(output));
    return to_string(lowered(own));
  };
  EXPECT_THAT(lowered_with(29), HasSubstr("x[i0 + r0 - 1]"));
  EXPECT_THAT(lowered_with(28), HasSubstr("x[min(i0 + r0 - 1, 28)]"));
}

TEST_F(Lowering, UnrollsATileToConstantIndices) {
  trial[y].unroll(tile(5).inner);
  trial[total].unroll(first_axis(total));
  const Kernel kernel = lowered(trial);
  const Tensor registers = all<Allocate>(kernel).at(0).tensor;
  for (const Store& store : all<Store>(kernel))
    EXPECT_EQ(store.index[0].as_integer().has_value(), store.tensor == registers);
}

TEST_F(Lowering, MakesATaskOfEachParallelIteration) {
  const Expr tiles = tile(5).outer;
  const auto [outer, inner] = trial[y].split(tiles, 2);
  trial[total].compute_at(y, inner);
  trial[y].parallel(outer);
  trial[y].parallel(inner);
  EXPECT_EQ(lowered(trial).tasks, 6);
}

TEST_F(Lowering, PrefetchesInTermsOfTheBuffer) {
  const Expr tiles = tile(5).outer;
  trial[total].prefetch(tap, {x, {tiles * 5 + 40}, CacheLevel::l2});
  EXPECT_THAT(to_string(lowered(trial)), HasSubstr("prefetch x[5*i0o + 40] to L2"));
}

TEST_F(Lowering, InlinesAStageThatHasNoSchedule) {
  EXPECT_TRUE(all<Allocate>(lowered(trial_of(doubled(doubled(x))))).empty());
}

TEST_F(Lowering, MakesATailAShorterVector) {
  const Tensor output = doubled(x);
  Trial map = trial_of(output);
  const auto [vector, lane] = map[output].split(first_axis(output), 8);
  map[output].vectorize(lane);
  EXPECT_THAT(lanes_of_stores(lowered(map)), ElementsAre(8));
  map[output].peel(vector);
  EXPECT_THAT(lanes_of_stores(lowered(map)), ElementsAre(8, 6));
}

TEST_F(Lowering, RunsOneKernelAtAnyRunTimeExtent) {
  const Expr count = run_time_extent("count", 21);
  const Tensor output = doubled(placeholder("x", float32, {count}));
  for (const Target& target : runnable_targets()) {
    CompiledTrials compiled;
    for (const int64_t actual : {0, 5, 16, 21}) {
      Trial map = trial_of(output, {{count.tensor(), Array::of_integers({}, {actual})}});
      const auto [vector, lane] = map[output].split(first_axis(output), 8);
      map[output].parallel(vector);
      map[output].vectorize(lane);
      const Kernel kernel = lowered(map);
      EXPECT_EQ(kernel.tasks, 3);
      compiled.add(map, kernel, fmt::format("{} elements", actual));
    }
    compiled.expect_all_to_pass(target);
  }
}

TEST_F(Lowering, RefusesAReductionWithNoPlace) {
  EXPECT_EQ(refusal_of(trial), "total is not computed at a loop that encloses all of its uses");
}

TEST_F(Lowering, RefusesAStageAtAVectorizedLoop) {
  trial[y].vectorize(first_axis(y));
  trial[total].compute_at(y, first_axis(y));
  EXPECT_EQ(refusal_of(trial), "total is computed at a vectorized loop");
}

TEST_F(Lowering, RefusesAConcurrentReduction) {
  trial[total].compute_at(y, first_axis(y));
  trial[total].vectorize(tap);
  EXPECT_THAT(refusal_of(trial), HasSubstr("carries a reduction"));
}

TEST_F(Lowering, RefusesAnOuterVector) {
  trial[y].vectorize(tile(4).outer);
  EXPECT_THAT(refusal_of(trial), HasSubstr("is vectorized but not innermost"));
}

TEST_F(Lowering, RefusesTasksWithinATile) {
  tile(4);
  trial[total].parallel(first_axis(total));
  EXPECT_THAT(refusal_of(trial), HasSubstr("is parallel, but its stage is attached"));
}

TEST_F(Lowering, RefusesToUnrollARunTimeExtent) {
  const Expr count = run_time_extent("count", 4);
  const Tensor output = doubled(placeholder("x", float32, {count}));
  Trial map = trial_of(output, {{count.tensor(), Array::of_integers({}, {2})}});
  map[output].unroll(first_axis(output));
  EXPECT_THAT(refusal_of(map), HasSubstr("has a run-time extent"));
}

TEST(Region, TakesItsOriginFromOutsideAndItsExtentFromInside) {
  const Tensor source = placeholder("source", float32, {100});
  const Expr tile = axis("tile", 10);
  const Expr i = axis("i", 4);
  const auto is_region = [&](const Expr& value, const Expr& origin, int64_t extent) {
    const Stmt body =
        make(For{i, 0, 4, LoopKind::serial, false, make(Store{placeholder("y", float32, {4}), {i}, value})});
    const Region region = region_read(source, body);
    return region.origin[0] == origin && region.extents[0] == extent;
  };
  EXPECT_TRUE(is_region(source[{tile * 8 + i * 2 - 1}], tile * 8 - 1, 7));
  EXPECT_TRUE(is_region(source[{tile - i}] + source[{tile + 2}], tile - 3, 6));
  EXPECT_TRUE(is_region(source[{tile + i}] + source[{tile * 2}], 0, 100));
  EXPECT_TRUE(is_region(source[{placeholder("indices", int64, {10})[{tile}]}], 0, 100));
}

}  // namespace
}  // namespace kiln::test
