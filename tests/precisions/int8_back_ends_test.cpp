// Random quantised models, under default and random schedules, must give the interpreter's bytes on every
// instruction set.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "driver/compile.h"
#include "driver/targets.h"
#include "graph/decisions.h"
#include "tests/gpu/harness/device.h"
#include "tests/precisions/executors.h"
#include "tests/precisions/quantized_model.h"
#include "tests/support/missing_tool.h"
#include "tests/support/random_decisions.h"

namespace kiln::test {
namespace {

void expect_exact_answers(const TestModel& test, const Target& target, const Executor& execute, uint64_t seed = 0) {
  const Snippet& snippet = test.snippet;
  SCOPED_TRACE(fmt::format("seed {}\n{}", seed, snippet.nodes));
  const CompileOptions options{.target = target, .import = snippet.import_options()};
  GroupedModel model = read_model(snippet.file(test.outputs).path(), options);
  for (const Node& node : model.blocks.front().graph.nodes)
    EXPECT_TRUE(!node.primitive || node.value.type().is_integer()) << describe(node.origins.back());
  Random random(seed);
  if (seed % 2 == 1)
    apply_decisions({.choices = random_schedules(layers_of(model, target).fixed, random)}, model, target);

  const std::vector<Array> expected = snippet.outputs(test.outputs);
  const std::vector<Array> actual = execute(std::move(model), options, snippet.inputs, expected);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(is_close(actual.at(i), expected[i], 0)) << "output " << i;
}

/// An inverted residual block, behind a first layer. With a small cache, its layers stream rows to each other.
TestModel streamed_model() {
  QuantizedModel model(1, uint8);
  Activation x = model.quantized(model.float_input({1, 3, 97, 21}));
  for (const ConvolutionShape& shape : {ConvolutionShape{.filters = 10, .window = 7, .stride = 2},
                                        {.filters = 40},
                                        {.filters = 40, .window = 3, .groups = 40},
                                        {.filters = 8}})
    x = model.quantized(model.convolved(x, shape));
  return {model.snippet, x.bytes};
}

/// `offset` gives each target models of its own.
void check_target(Target target, const Executor& execute, uint64_t models, uint64_t offset) {
  target.cores = 1;
  for (const uint64_t seed : seeds(models))
    expect_exact_answers(random_quantized_model(seed + 1000 * offset), target, execute, seed);
  target.l2_bytes = 16 << 10;
  const TestModel streamed = streamed_model();
  expect_exact_answers(streamed, target, execute);
  if (target.gpu) return;
  const Plan plan = make_plan(streamed.snippet.graph(streamed.outputs), target);
  EXPECT_TRUE(
      std::ranges::any_of(plan.steps, [](const Step& step) { return step.explanation.implementation == "lines"; }));
}

struct InstructionSet {
  const char* name;
  const char* target_file;
  const char* emulated_core;  ///< For qemu.
};

void PrintTo(const InstructionSet& set, std::ostream* out) { *out << set.name; }

constexpr auto instruction_sets = std::to_array<InstructionSet>({
    {"sse4", R"({"cpu": "x86-64-v2"})"},
    {"avx2", R"({"cpu": "x86-64-v3"})"},
    {"avxvnni", R"({"cpu": "x86-64-v3", "features": ["avxvnni"]})"},
    {"avx512", R"({"cpu": "x86-64-v4"})"},
    {"avx512vnni", R"({"cpu": "x86-64-v4", "features": ["avx512vnni"]})"},
    {"avx512vbmi", R"({"cpu": "x86-64-v4", "features": ["avx512vnni", "avx512vbmi"]})"},
    {"neon", R"({"cpu": "aarch64"})", "cortex-a53"},
    {"dotprod", R"({"cpu": "aarch64", "features": ["dotprod"]})", "cortex-a76"},
    {"i8mm", R"({"cpu": "aarch64", "features": ["dotprod", "i8mm"]})", "max"},
});

class OnCpu : public testing::TestWithParam<InstructionSet> {
 protected:
  static constexpr uint64_t models = 8;
  const Target target = parse_target_file(GetParam().target_file);
  const uint64_t offset =
      std::ranges::find(instruction_sets, GetParam().name, &InstructionSet::name) - instruction_sets.begin();
};

TEST_P(OnCpu, InterpretedKernelsGiveExactAnswers) { check_target(target, run_interpreted, 2, offset + 100); }

TEST_P(OnCpu, MachineCodeGivesExactAnswers) {
  if (GetParam().emulated_core == nullptr) {
    const CpuFeatures present = find_target("host").features;
    Target runnable = target;
    if (target.has(Feature::avxvnni) && !present.contains(Feature::avxvnni))
      runnable.features = {Feature::v2, Feature::v3, Feature::v4, Feature::avx512vnni};  // The same, otherwise encoded.
    if (!std::ranges::includes(present, runnable.features)) GTEST_SKIP() << "this CPU lacks the instructions";
    check_target(runnable, run_here, models, offset);
    return;
  }
  if (!can_emulate_arm()) LACK_TOOL() << arm_emulator_remedy;
  check_target(target, emulated_on(GetParam().emulated_core), models, offset);
}

INSTANTIATE_TEST_SUITE_P(, OnCpu, testing::ValuesIn(instruction_sets), testing::PrintToStringParamName());

TEST(OnGpu, InterpretedKernelsGiveExactAnswers) {
  for (const GpuFamily family : {GpuFamily::opencl, GpuFamily::intel, GpuFamily::mali, GpuFamily::cuda})
    check_target(with_gpu(family), run_interpreted, 2, 200 + static_cast<uint64_t>(family));
}

TEST(OnDevice, KernelsGiveExactAnswers) {
  const GpuFamily family = device_runs(GpuFamily::intel) ? GpuFamily::intel : portable_family();
  check_target(with_gpu(family), run_here, 4, 300 + static_cast<uint64_t>(family));
}

}  // namespace
}  // namespace kiln::test
