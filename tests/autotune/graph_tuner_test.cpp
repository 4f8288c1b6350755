#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "autotune/search/cheapest_layouts.h"
#include "autotune/search/labelling.h"
#include "autotune/search/space.h"
#include "tests/autotune/small_network.h"
#include "tests/support/plan_run.h"

namespace kiln::autotune {
namespace {

struct RandomProblem {
  Labelling labelling;
  Labels counts;

  /// A chain, with `branches` more terms among any two or three of its variables.
  RandomProblem(int branches, Random& random) : counts(7) {
    for (size_t& count : counts) labelling.add_variable(count = 1 + random() % 3);
    const auto cost = [&](const Labels&) { return static_cast<double>(random() % 100); };
    for (size_t variable = 1; variable < counts.size(); ++variable) labelling.add_cost({variable - 1, variable}, cost);
    for (int branch = 0; branch < branches; ++branch) {
      std::vector<size_t> variables(counts.size());
      std::iota(variables.begin(), variables.end(), 0);
      std::ranges::shuffle(variables, random);
      variables.resize(2 + random() % 2);
      labelling.add_cost(variables, cost);
    }
  }

  [[nodiscard]] double brute_force(Labels labels = {}) const {
    if (labels.size() == counts.size()) return labelling.cost_of(labels);
    double least = test::infinity;
    for (labels.push_back(0); labels.back() < counts[labels.size() - 1]; ++labels.back())
      least = std::min(least, brute_force(labels));
    return least;
  }
};

TEST(Labelling, EqualsBruteForceOnChainsAndBranchingGraphs) {
  Random random(1);
  for (int trial = 0; trial < 100; ++trial) {
    const RandomProblem problem(trial % 10, random);
    EXPECT_EQ(problem.labelling.cost_of(problem.labelling.solve()), problem.brute_force()) << trial;
  }
}

TEST(Labelling, WithTinyTablesIsStillExactOnChainsAndNeverWorseThanTheDefault) {
  Random random(2);
  int approximate = 0;
  for (int trial = 0; trial < 100; ++trial) {
    const int branches = trial % 10;
    const RandomProblem problem(branches, random);
    const double cost = problem.labelling.cost_of(problem.labelling.solve(3));
    EXPECT_LE(cost, branches == 0 ? problem.brute_force() : problem.labelling.cost_of(Labels(7))) << trial;
    approximate += cost > problem.brute_force() ? 1 : 0;
  }
  EXPECT_GT(approximate, 0);
}

class GraphTunerTest : public testing::Test {
 protected:
  /// Every way to give each layer one of its variants.
  [[nodiscard]] std::vector<std::vector<LayoutChoice>> all_layouts() const {
    std::map<size_t, std::vector<LayoutChoice>> by_group;
    for (const LayoutChoice& variant : layout_variants(free)) by_group[variant.group].push_back(variant);
    std::vector<std::vector<LayoutChoice>> all(1);
    for (const auto& [group, variants] : by_group) {
      for (const std::vector<LayoutChoice>& start : std::exchange(all, {})) {
        for (const LayoutChoice& variant : variants) {
          all.push_back(start);
          all.back().push_back(variant);
        }
      }
    }
    return all;
  }

  [[nodiscard]] GroupedGraph changed(const std::vector<LayoutChoice>& layouts) const {
    GroupedGraph result = grouped;
    change_layouts(result, layouts);
    return result;
  }

  test::Snippet snippet = test::small_network();
  Target target = x86_64_level(2);
  GroupedGraph grouped = group_model(snippet.graph(), target).blocks.front();
  std::vector<FreeValue> free = free_values(grouped);
};

TEST_F(GraphTunerTest, EqualsBruteForceWithTheReordersThatTheGraphReallyGets) {
  ASSERT_GE(free.size(), 5);
  using Reorder = std::pair<Tensor, bool>;
  std::vector<std::pair<std::vector<LayoutChoice>, std::vector<Reorder>>> outcomes;
  const auto reorders_of = [&](const std::vector<LayoutChoice>& layouts) {
    const GroupedGraph result = changed(layouts);
    std::vector<Reorder> reorders;
    for (const Group& group : result.groups) {
      const Tensor source = inputs_of(result.graph, group).front();
      if (group.role == Group::Role::reorder)
        reorders.emplace_back(source, result.storage.layouts.of(source) == grouped.storage.layouts.of(source));
    }
    return reorders;
  };
  for (const std::vector<LayoutChoice>& layouts : all_layouts()) outcomes.emplace_back(layouts, reorders_of(layouts));

  for (uint64_t seed = 0; seed < 20; ++seed) {
    const auto price = [&](uint64_t thing, uint64_t most) {
      return static_cast<double>(Random(seed * 1000 + thing)() % most);
    };
    const LayoutCosts costs{[&](const LayoutChoice& each) {
                              return price(4 * each.group + (each.reads_other ? 2 : 0) + (each.writes_other ? 1 : 0),
                                           100);
                            },
                            [&](const FreeValue& value, bool into_other) {
                              return price(500 + 2 * value.writer + (into_other ? 1 : 0), 40);
                            }};
    const auto total = [&](const std::vector<LayoutChoice>& layouts, const std::vector<Reorder>& reorders) {
      double sum = 0;
      for (const LayoutChoice& baseline : outcomes.front().first) {
        const auto own = std::ranges::find(layouts, baseline.group, &LayoutChoice::group);
        sum += costs.layer(own == layouts.end() ? baseline : *own);
      }
      for (const auto& [value, into_other] : reorders)
        sum += costs.reorder(*std::ranges::find(free, value, &FreeValue::value), into_other);
      return sum;
    };
    double least = test::infinity;
    for (const auto& [layouts, reorders] : outcomes) least = std::min(least, total(layouts, reorders));
    const std::vector<LayoutChoice> chosen = cheapest_layouts(free, costs);
    EXPECT_EQ(total(chosen, reorders_of(chosen)), least) << seed;
  }
}

TEST_F(GraphTunerTest, NoLayoutChangesTheAnswer) {
  std::vector<std::vector<LayoutChoice>> all = all_layouts();
  std::ranges::shuffle(all, Random(1));
  all.resize(6);
  const Array expected = snippet.y();
  for (const std::vector<LayoutChoice>& layouts : all) {
    const Plan plan = plan_model({{changed(layouts)}}, target);
    EXPECT_TRUE(test::is_close(test::run_steps(plan, {snippet.inputs[0].second}).at(0), expected, 1e-4));
  }
}

TEST_F(GraphTunerTest, MeasuresTheKernelsThatTheModelThenHas) {
  const GroupedGraph stored = with_storage(grouped);
  for (const std::vector<LayoutChoice>& layouts : {all_layouts().front(), all_layouts().back()}) {
    std::set<std::string> measured;
    for (const LayoutChoice& choice : layouts) measured.insert(layer_with(choice, grouped, stored, free, target).key());
    for (const Layer& layer : layers_of(changed(layouts), target).fixed)
      EXPECT_TRUE(measured.contains(layer.key())) << layer.key();
  }
}

}  // namespace
}  // namespace kiln::autotune
