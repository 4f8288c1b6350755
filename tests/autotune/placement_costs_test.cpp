// What the tuner makes of two profiles, which are written by hand.
#include <gmock/gmock.h>

#include "autotune/tune_placement.h"
#include "graph/layer_key.h"
#include "ir/target/named_targets.h"
#include "tests/autotune/small_network.h"

namespace kiln::autotune {
namespace {

using testing::ElementsAre;

/// A convolution, a pooling and a convolution, each of which takes 1 ms on the GPU.
class PlacementCostsTest : public testing::Test {
 protected:
  /// The operators that go to the CPU, if the pooling takes so long there, and each copy makes the CPU wait so long.
  [[nodiscard]] std::vector<std::string> moved(double pooling_ms, double wait_ms) const {
    const GroupedGraph& block = model.blocks.front();
    const GroupedGraph& unplaced = *block.unplaced;
    Build on_gpu;
    Build on_cpu;
    Measurement gpu_profile;
    Measurement cpu_profile{.median_ms = 2 * wait_ms};
    for (const Group& group : unplaced.groups) {
      const bool is_pooling = operators_of(origins_of(unplaced.graph, group)) == "MaxPool";
      const Tensor& result = unplaced.graph.nodes[group.root()].value;
      on_gpu.steps_by_result.emplace(result, on_gpu.steps.size());
      on_gpu.steps.push_back({.results = 1, .is_gpu_launch = true});
      on_cpu.steps.push_back({.results = 1, .is_gpu_launch = !is_pooling});
      gpu_profile.median_ms += gpu_profile.step_ms.emplace_back(1);
      cpu_profile.median_ms += cpu_profile.step_ms.emplace_back(is_pooling ? pooling_ms : 1);
    }
    on_cpu.steps_by_result = on_gpu.steps_by_result;
    on_cpu.steps.resize(on_cpu.steps.size() + 2, {.is_transfer = true, .bytes = 1000});
    cpu_profile.step_ms.resize(on_cpu.steps.size());

    const Choice choice = cheapest_placement(block, measured_costs(block, on_gpu, gpu_profile, on_cpu, cpu_profile));
    const GroupedModel placed = rearranged(model, {{{placement_key(model, 0, target), choice}}}, target);
    std::vector<std::string> operators;
    for (const Group& group : placed.blocks.front().groups) {
      if (group.fallback == Fallback::faster_on_cpu)
        operators.push_back(operators_of(origins_of(placed.blocks.front().graph, group)));
    }
    std::erase(operators, "copy");
    return operators;
  }

  test::Snippet snippet{17,
                        "a = Conv(x, w)  p = MaxPool<kernel_shape=[2,2]>(a)  y = Conv(p, w)",
                        {{"x", test::random_floats({1, 8, 6, 6}, 1)}},
                        {{"w", test::random_floats({8, 8, 1, 1}, 2)}}};
  Target target = named_target("opencl", {.host = [] { return x86_64_level(2); }});
  GroupedModel model = group_model(snippet.graph(), target);
};

TEST_F(PlacementCostsTest, MoveWhatGainsMoreThanItsCopiesTake) { EXPECT_THAT(moved(0.5, 0.2), ElementsAre("MaxPool")); }

TEST_F(PlacementCostsTest, LeaveWhatDoesNot) {
  EXPECT_THAT(moved(0.5, 0.3), ElementsAre());
  EXPECT_THAT(moved(1.1, 0), ElementsAre());
}

}  // namespace
}  // namespace kiln::autotune
