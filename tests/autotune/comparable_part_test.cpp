#include "autotune/trial/comparable_part.h"

#include <gmock/gmock.h>

#include "tests/autotune/small_network.h"
#include "tests/support/plan_run.h"

namespace kiln::autotune {
namespace {

TEST(ComparablePart, GivesTheResultsOfADetectorsLastLayersInAnyLayoutAndOnAnyDevice) {
  test::Snippet detector = test::small_network();
  const Array heads = detector.y();
  detector.nodes += "  found = ArgMax<axis=1>(y)";
  for (const bool has_gpu : {false, true}) {
    Target target = x86_64_level(2);
    if (has_gpu) target.gpu = typical_gpu(GpuFamily::mali);
    GroupedModel grouped = group_model(detector.graph("found"), target);
    ASSERT_FALSE(has_comparable_outputs(grouped));
    apply_decisions({.layouts = {{.group = free_values(grouped.blocks.front()).front().writer, .writes_other = true}}},
                    grouped, target);
    const Plan part = plan_model(comparable_part(grouped).value_or(grouped), target);
    const std::vector<Array> outputs = test::run_steps(part, {detector.inputs[0].second});
    ASSERT_EQ(outputs.size(), 1);
    EXPECT_TRUE(test::is_close(outputs[0], heads, 1e-5));
  }
}

TEST(ComparablePart, IsNothingIfEveryLayerFollowsADecision) {
  test::Snippet model = test::one_convolution();
  model.nodes = "t = CumSum(x, axis)  y = Conv(t, w)";
  model.initializers.emplace_back("axis", Array::of_integers({}, {1}));
  EXPECT_FALSE(comparable_part(group_model(model.graph(), x86_64_level(2))));
}

}  // namespace
}  // namespace kiln::autotune
