// Random graphs keep their meaning, whatever a tuner decides.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "driver/merge_launches.h"
#include "graph/pipeline.h"
#include "tests/driver/random_model.h"
#include "tests/support/arrays.h"
#include "tests/support/plan_run.h"
#include "tests/support/random_decisions.h"

namespace kiln::test {
namespace {

TEST(RandomDecisions, KeepAModelsAnswers) {
  size_t regrouped = 0;
  for (const uint64_t seed : seeds(80)) {
    Random random(seed);
    const auto [snippet, outputs] = random.one_in(2) ? random_model(random) : random_model_with_extents(random);
    Target target = x86_64_level(static_cast<int>(random.between(2, 4)));
    target.cores = random.between(1, 4);
    if (random.one_in(2))
      target.gpu = typical_gpu(random.pick<GpuFamily>({GpuFamily::intel, GpuFamily::mali, GpuFamily::cuda}));
    SCOPED_TRACE(fmt::format("seed {}\n{}outputs {}", seed, snippet.nodes, outputs));

    GroupedModel model = group_model(snippet.graph(outputs), target);
    Decisions decisions{random_grouping(model, target, random)};
    regrouped += decisions.grouping.size();
    const auto [fixed, others] = layers_of(rearranged(model, decisions, target), target);
    decisions.choices = random_schedules(fixed, random);
    decisions.choices.merge(random_schedules(others, random));
    apply_decisions(decisions, model, target);
    Plan plan = plan_model(std::move(model), target);
    merge_launches(plan);

    const std::vector<Array> actual = run_steps(plan, transformed(snippet.inputs, &NamedArrays::value_type::second));
    const std::vector<Array> expected = snippet.outputs(outputs);
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(is_close(actual[i], expected[i], 1e-3)) << "output " << i;
  }
  EXPECT_GE(regrouped, 20);
}

}  // namespace
}  // namespace kiln::test
