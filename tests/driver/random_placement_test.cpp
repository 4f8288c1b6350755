// Random graphs, placed at random, keep their meaning and have just the copies that they need.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "driver/merge_launches.h"
#include "graph/passes/assign_storage.h"
#include "graph/passes/block_channels.h"
#include "graph/passes/choose_layouts.h"
#include "graph/passes/inline_views.h"
#include "graph/passes/insert_transfers.h"
#include "graph/passes/mark_fallbacks.h"
#include "graph/passes/split_concatenations.h"
#include "graph/pipeline.h"
#include "graph/plan/make_steps.h"
#include "graph/storage.h"
#include "tests/driver/random_model.h"
#include "tests/support/arrays.h"
#include "tests/support/plan_run.h"

namespace kiln::test {
namespace {

Target random_target(Random& random) {
  Target target = x86_64_level(3);
  target.gpu =
      typical_gpu(random.pick<GpuFamily>({GpuFamily::opencl, GpuFamily::intel, GpuFamily::mali, GpuFamily::cuda}));
  return target;
}

/// Any placement that keeps a join with its parts, however foolish.
void place_at_random(const Graph& graph, std::vector<Group>& groups, Random& random) {
  std::unordered_map<Tensor, Device> devices_of_parts;
  for (Group& group : groups | std::views::reverse) {
    const Node& root = graph.nodes[group.root()];
    group.device = random.one_in(2) ? Device::gpu : Device::cpu;
    if (devices_of_parts.contains(root.value)) group.device = devices_of_parts.at(root.value);
    if (!is_join(root)) continue;
    for (const Tensor& part : inputs_of(root)) devices_of_parts[part] = group.device;
  }
}

void expect_exactly_the_needed_transfers(const Graph& graph, const std::vector<Group>& groups) {
  std::unordered_map<Tensor, Device> devices;
  std::unordered_set<Tensor> already_on_both;
  std::unordered_set<Tensor> unread_arrivals;
  const auto read = [&](const Tensor& value, Device device) {
    unread_arrivals.erase(value);
    return graph.constants.contains(value) || devices.at(value) == device;
  };
  for (const Port& input : graph.inputs) devices[input.value] = Device::cpu;
  for (const Group& group : groups) {
    const Tensor& result = graph.nodes[group.root()].value;
    const std::vector<Tensor> inputs = inputs_of(graph, group);
    devices[result] = group.device;
    if (group.is_transfer()) {
      EXPECT_FALSE(read(inputs.at(0), group.device)) << "a copy of what the device has";
      EXPECT_TRUE(already_on_both.insert(inputs[0]).second) << "a second copy, or a copy back";
      already_on_both.insert(result);
      unread_arrivals.insert(result);
    } else {
      for (const Tensor& input : inputs) EXPECT_TRUE(read(input, group.device)) << "a missing copy";
    }
  }
  for (const Port& output : graph.outputs) EXPECT_TRUE(read(output.value, Device::cpu)) << "an output is on the GPU";
  EXPECT_THAT(unread_arrivals.size(), 0) << "copies that nothing reads";
}

void expect_agreement(Plan plan, const RandomModel& model, double tolerance) {
  merge_launches(plan);
  std::vector<Array> inputs;
  for (const auto& [name, value] : model.snippet.inputs) inputs.push_back(value);
  const std::vector<Array> actual = run_steps(plan, inputs);
  const std::vector<Array> expected = model.snippet.outputs(model.outputs);
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(is_close(actual[i], expected[i], tolerance)) << "output " << i;
}

std::string describe(uint64_t seed, const RandomModel& model) {
  return fmt::format("seed {}, x{}\n{}outputs {}", seed, to_string(model.snippet.inputs[0].second.shape()),
                     model.snippet.nodes, model.outputs);
}

TEST(RandomPlacement, OfGroupsHasNoMissingOrRedundantCopy) {
  for (const uint64_t seed : seeds(40)) {
    Random random(seed);
    const RandomModel model = random_model(random);
    SCOPED_TRACE(describe(seed, model));
    const Target target = random_target(random);

    Graph graph = model.snippet.graph(model.outputs);
    split_concatenations(graph);
    inline_views(graph);
    Layouts layouts = choose_layouts(graph, target);
    if (random.one_in(2)) block_channels(graph, random.pick({4, 16}), layouts);
    std::vector<Group> groups = fuse(graph, layouts);
    place_at_random(graph, groups, random);
    insert_transfers(graph, layouts, groups);
    expect_exactly_the_needed_transfers(graph, groups);

    const Places places = assign_storage(graph, layouts, groups);
    EXPECT_NO_THROW(expect_agreement(make_steps({graph, {layouts, places}, groups}, target), model, 5e-4));
  }
}

TEST(RandomPlacement, OfOperatorsKeepsThemOffTheGpuAndConvolutionsOnIt) {
  for (const uint64_t seed : seeds(40)) {
    Random random(~seed);
    const RandomModel model = random_model(random);
    const Graph graph = model.snippet.graph(model.outputs);
    OperatorSet cpu_ops;
    for (const Node& node : graph.nodes) {
      if (!node.origins.empty() && random.one_in(4)) cpu_ops.insert(node.origins[0].op_type);
    }
    const Target target = random_target(random);
    const bool prefers_half = random.one_in(3);
    SCOPED_TRACE(fmt::format("{}\non the CPU: {}", describe(seed, model), fmt::join(cpu_ops, ",")));

    const Plan plan = make_plan(graph, target, {{prefers_half ? Precision::fp16 : Precision::fp32}, cpu_ops});
    for (const Step& step : plan.steps) {
      if (step.explanation.is_range_check) continue;
      const bool is_on_gpu = step.device() == Device::gpu;
      for (const Origin& origin : step.explanation.origins) {
        EXPECT_FALSE(is_on_gpu && cpu_ops.contains(origin.op_type)) << origin.op_type;
        const bool convolves = origin.op_type == "Conv" && step.explanation.implementation != "generic";
        EXPECT_FALSE(convolves && !is_on_gpu && !cpu_ops.contains("Conv"));
        EXPECT_TRUE(is_on_gpu || step.as<LaunchStep>() == nullptr || step.explanation.fallback != Fallback::none)
            << "a silent fallback";
      }
    }
    EXPECT_NO_THROW(expect_agreement(plan, model, prefers_half ? 3e-2 : 5e-4));
  }
}

}  // namespace
}  // namespace kiln::test
