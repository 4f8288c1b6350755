// The search and its parts, on made-up times.
#include "autotune/search/search.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "autotune/budget.h"
#include "autotune/context.h"
#include "autotune/search/improvements.h"
#include "autotune/search/loop_profile.h"
#include "autotune/search/task.h"
#include "passes/build_loops.h"
#include "tests/autotune/small_network.h"

namespace kiln::autotune {
namespace {

using testing::DoubleEq;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Optional;

Space cube(int64_t side) {
  const std::vector<int64_t> values = counts_up_to(side);
  return {{{"cube", {{"a", values, 1}, {"b", values, 1}, {"c", values, 1}}}}};
}

/// Its features are its knobs. It is infeasible where they add up to more than 40.
OrRefusal<Point> examine_cube(const Choice& choice) {
  Point point{choice, {}, describe(choice)};
  for (const auto& [name, value] : choice.knobs) point.features.push_back(static_cast<float>(value));
  if (point.features[0] + point.features[1] + point.features[2] > 40) return Refusal{"too large"};
  return point;
}

/// Least at 14, 5, 9.
double bowl(const Features& at) { return 1 + std::abs(at[0] - 14) + std::abs(at[1] - 5) + std::abs(at[2] - 9); }

TEST(Space, SaysWhyAChoiceIsNotInIt) {
  const Space space = cube(4);
  EXPECT_EQ(space.objection(space.default_choice()), std::nullopt);
  EXPECT_THAT(space.objection({"ball"}), Optional(HasSubstr("'ball' is not offered")));
  EXPECT_EQ(space.objection({"cube", {{"a", 1}, {"b", 1}}}), std::nullopt) << "a new knob takes its default";
  EXPECT_THAT(space.objection({"cube", {{"a", 1}, {"b", 5}, {"c", 1}}}), Optional(HasSubstr("b=5 is not offered")));
  EXPECT_THAT(space.objection({"cube", {{"a", 1}, {"b", 1}, {"c", 1}, {"d", 1}}}), Optional(HasSubstr("no knob 'd'")));
}

TEST(Space, BreedsOnlyItsOwnChoices) {
  Space space = cube(5);
  space.algorithms.push_back({"line", {{"a", {2, 8}, 8}, {"z", {7}, 7}}});
  Random random(1);
  Choice choice = space.default_choice();
  std::set<std::string> implementations;
  for (int step = 0; step < 500; ++step) {
    choice = step % 3 == 0 ? space.cross(choice, space.sample(random), random) : space.mutate(choice, random);
    ASSERT_EQ(space.objection(choice), std::nullopt) << describe(choice);
    implementations.insert(choice.implementation);
  }
  EXPECT_THAT(implementations, ElementsAre("cube", "line"));
}

TEST(CostModel, LearnsAnOrderThatHoldsAtEveryScale) {
  const Space space = cube(13);
  Random random(1);
  std::vector<Ranking> rankings;
  for (const double scale : {1e-3, 1.0, 1e3}) {
    Ranking& ranking = rankings.emplace_back();
    while (ranking.size() < 80) {
      const Features features = std::get<Point>(examine_cube(space.sample(random))).features;
      ranking.push_back({features, scale * bowl(features)});
    }
  }
  CostModel model;
  model.train(rankings);
  const std::vector<Features> ordered = {{13, 5, 9}, {10, 7, 9}, {6, 9, 6}, {1, 13, 1}};
  const std::vector<float> scores = model.score(std::vector{&ordered[0], &ordered[1], &ordered[2], &ordered[3]});
  EXPECT_TRUE(std::ranges::is_sorted(scores, std::greater()));
  EXPECT_GT(scores.front(), scores.back());
}

TEST(Search, StartsFromTheDefaultAndFindsTheBestOfThousands) {
  Search search(cube(20), examine_cube, 1);
  CostModel model;
  while (search.trials().size() < 144) {
    for (const Proposal& proposal : search.propose(12, model))
      search.observe({proposal.point, bowl(proposal.point.features)});
    model.train(std::vector<Ranking>{search.ranking()});
  }
  EXPECT_EQ(search.trials().front().point.choice.knobs, cube(20).default_choice().knobs);
  // Seven of some 6,800 points are this good.
  EXPECT_LE(search.leaders(1).front()->ms, 2);
}

TEST(Search, TriesEveryImplementationsDefaultsFirst) {
  Space space = cube(20);
  space.algorithms.push_back({"other", {{"a", counts_up_to(20), 7}, {"b", {2}, 2}, {"c", counts_up_to(20), 9}}});
  const Choice second = Search(space, examine_cube, 1).propose(2, {}).at(1).point.choice;
  EXPECT_EQ(second.implementation, "other");
  EXPECT_EQ(second.knobs, (KnobValues{{"a", 7}, {"b", 2}, {"c", 9}}));
}

TEST(Search, ProposesEachPointOnceAndThenStops) {
  Search search(cube(3), examine_cube, 1);
  std::multiset<std::string> proposed;
  for (int batch = 0; batch < 10; ++batch) {
    for (const Proposal& proposal : search.propose(5, {})) proposed.insert(proposal.point.loops);
  }
  EXPECT_EQ(proposed.size(), 27);
  EXPECT_EQ(std::set(proposed.begin(), proposed.end()).size(), 27);
}

TEST(Budget, FavoursKernelsThatAreSlowOrNewOrStillImproving) {
  const auto gain = [](size_t count, double first_ms, double last_ms) {
    std::vector<Trial> trials(count, {.ms = first_ms});
    trials.back().ms = last_ms;
    return expected_gain(trials);
  };
  EXPECT_GT(gain(50, 2, 2), gain(50, 1, 1));
  EXPECT_GT(gain(10, 1, 1), gain(50, 1, 1));
  EXPECT_GT(gain(50, 1.2, 1), gain(50, 1, 1));
  EXPECT_EQ(gain(1, test::infinity, test::infinity), 0);
}

TEST(Budget, ExpectsFromMoreTrialsWhatTheLaterHalfGained) {
  std::vector<Trial> trials(10, {.ms = 5});
  EXPECT_GT(gain_from_doubling(trials), 0);
  trials.resize(60, {.ms = 4});
  EXPECT_EQ(gain_from_doubling(trials), 0);
  trials[30].ms = 3;
  EXPECT_EQ(gain_from_doubling(trials), 1);
}

TEST(Improvements, OfferTheKnobsOfTheMostSimilarKernelFirst) {
  const Task task = make_task(test::layers_of(test::one_convolution(), x86_64_level(2)).at(0));
  const Point start = std::get<Point>(task.examine(task.space.default_choice()));
  const std::string& own = start.choice.implementation;
  std::vector<Record> records;
  const auto add = [&](const std::string& implementation, float scale, KnobValues knobs, double ms) {
    Record record{.key = {std::to_string(records.size())},
                  .choice = {implementation, {{"a", 1}, {"b", 1}}},
                  .ms = 1,
                  .features = transformed(start.features, [&](float feature) { return scale * feature; })};
    record.features.front() = start.features.front();  // Their version.
    records.push_back(record);
    record.choice.knobs = std::move(knobs);
    record.ms = ms;
    records.push_back(record);
  };
  add(own, 9, {{"a", 1}, {"b", 7}}, 0.5);
  add(own, 2, {{"a", 3}, {"b", 1}}, 0.9);
  add(own, 1, {{"a", 4}, {"b", 4}}, 0.99);
  add("other", 1, {{"a", 5}, {"b", 5}}, 0.5);
  EXPECT_THAT(changes_for(start, improvements_in(records)),
              ElementsAre(Choice{own, {{"a", 3}, {"b", 1}}}, Choice{own, {{"a", 3}}}, Choice{own, {{"a", 1}, {"b", 7}}},
                          Choice{own, {{"b", 7}}}));
}

TEST(Comparison, HasLessNoiseAfterMoreRounds) {
  const auto noise = [](int rounds) {
    Measurement candidate;
    for (int round = 0; round < rounds; ++round) candidate.round_ms.push_back(0.9 + 0.2 * round / (rounds - 1));
    return compare(candidate, {.round_ms = std::vector<double>(rounds, 1)}).noise;
  };
  EXPECT_NEAR(noise(2), 0.1, 1e-9);
  EXPECT_NEAR(noise(100), 0.0196, 1e-9);
}

TEST(Comparison, SeesThroughDriftAndDistrustsALuckyRound) {
  const Measurement baseline{.round_ms = {10, 20, 30, 40, 50}};
  const Comparison steady = compare({.round_ms = {9, 18, 27, 36, 45}}, baseline);
  EXPECT_THAT(steady.ratio, DoubleEq(0.9));
  EXPECT_TRUE(steady.wins);
  EXPECT_FALSE(compare({.round_ms = {1, 19, 29, 41, 51}}, baseline).wins);
}

TEST(Lead, MustHoldInTwoMoreTimings) {
  const auto confirm = [](std::vector<Measurement> timings) {
    size_t used = 1;
    const Measurement result = confirm_lead(timings.front(), 1.0, [&] { return timings.at(used++); });
    EXPECT_EQ(used, timings.size());
    return result;
  };
  EXPECT_EQ(confirm({{.median_ms = 1.1}}).median_ms, 1.1);
  EXPECT_EQ(confirm({{.median_ms = 0.5}, {.median_ms = 1.02}}).median_ms, 1.02);
  EXPECT_EQ(confirm({{.median_ms = 0.9}, {.median_ms = 0.92}, {.median_ms = 0.5}}).median_ms, 0.92);
  EXPECT_EQ(confirm({{.median_ms = 0.5}, {.outcome = Outcome::wrong}}).outcome, Outcome::wrong);
}

TEST(LoopProfile, CountsFootprintsTrafficAndPartialTiles) {
  // y[i, j] = x[j] over 10 by 1024, in tiles of 4 rows by 8 lanes.
  const Tensor x = placeholder("x", float32, {1024});
  const Tensor y = compute({10, 1024}, [&](const Index& i) { return x[{i[1]}]; });
  Computation computation{.output = y, .bindings = {{x, dense_binding(x)}, {y, dense_binding(y)}}};
  StageSchedule& stage = computation.schedule[y];
  const auto rows = stage.split(y.stage().axes[0], 4);
  const auto columns = stage.split(y.stage().axes[1], 8);
  stage.reorder({rows.outer, columns.outer, rows.inner, columns.inner});
  stage.unroll(rows.inner);
  stage.vectorize(columns.inner);

  const StoreProfile store = profile_nest(std::get<Stmt>(build_loops(computation))).stores.at(0);
  EXPECT_THAT(store.loads.at(0).strides, ElementsAre(0, 8, 0, 1));
  const auto tile = [](double share, int64_t height) {
    return AllOf(Field(&TileVariant::share, DoubleEq(share)),
                 Field(&TileVariant::extents, ElementsAre(1, 1, height, 8)));
  };
  EXPECT_THAT(store.tiles, ElementsAre(tile(1.0 / 3, 2), tile(2.0 / 3, 4)));
  EXPECT_NEAR(store.footprint(store.loads[0], 0), 4096, 64);
  EXPECT_NEAR(store.footprint(store.store, 1), 4 * 4096, 4 * 64);
  // A cache that holds one run of rows fetches x once; a smaller one, for each of the three runs.
  EXPECT_NEAR(store.traffic(store.loads[0], 32768), 4096, 64);
  EXPECT_NEAR(store.traffic(store.loads[0], 8192), 3 * 4096, 3 * 64);
}

TEST(Task, HasTheKeyThatLogsHold) {
  EXPECT_EQ(
      test::layers_of(test::one_convolution(), x86_64_level(3)).at(0).key(),
      "x86-64-v3 cpu | Conv+Relu | convolution window=1x1 stride=1x1 dilation=1x1 pad=0x0 outputs=5x5 groups=1 of "
      "float32[1,16,5,5], float32[16,16,1,1] | writes float32[1,16,5,5] channels-last");
}

TEST(Task, IsKeyedByStructureAndNotByNamesOrWeights) {
  const auto key = [](const test::Snippet& snippet, int level = 3) {
    return test::layers_of(snippet, x86_64_level(level)).at(0).key();
  };
  EXPECT_EQ(key(test::one_convolution()), key(test::one_convolution("_other", 7)));
  EXPECT_NE(key(test::one_convolution()), key(test::one_convolution("", 1, "Tanh")));
  EXPECT_NE(key(test::one_convolution()), key(test::one_convolution(), 2));
}

TEST(Task, ShowsTheCostModelThatWinogradDoesLessArithmetic) {
  const test::Snippet snippet{17,
                              "y = Conv(x, w)",
                              {{"x", test::random_floats({1, 64, 18, 18}, 1)}},
                              {{"w", test::random_floats({64, 64, 3, 3}, 2)}}};
  const Task task = make_task(test::layers_of(snippet, x86_64_level(3)).at(0));
  const auto operations = [&](const std::string& implementation) {
    // As a multiple of the definition's.
    return std::exp2(std::get<Point>(task.examine(task.space.nearest({implementation}))).features.at(2));
  };
  EXPECT_NEAR(operations("direct"), 1, 0.05);
  EXPECT_LT(operations("winograd"), 0.7);
}

TEST(Task, RefusesWhatDoesNotFitOnEveryKindOfTarget) {
  const test::Snippet product{
      17, "y = MatMul(x, w)", {{"x", Array(float32, {256, 128})}}, {{"w", Array(float32, {128, 256})}}};
  std::vector<Target> targets(3, x86_64_level(3));
  targets[1].gpu = typical_gpu(GpuFamily::opencl);
  targets[2].gpu = typical_gpu(GpuFamily::cuda);
  for (const Target& target : targets) {
    const Task task = make_task(test::layers_of(product, target).at(0));
    EXPECT_TRUE(is_current(std::get<Point>(task.examine(task.space.default_choice())).features));
    Choice largest = task.space.default_choice();
    for (const Knob& knob : task.space.algorithms.front().knobs) largest.knobs[knob.name] = knob.choices.back();
    EXPECT_THAT(std::get<Refusal>(task.examine(largest)).reason, HasSubstr("registers"));
  }
}

}  // namespace
}  // namespace kiln::autotune
