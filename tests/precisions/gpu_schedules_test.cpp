// Tensor cores and textures, which only some shapes and knobs reach, on random layers with random knobs.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "driver/compile.h"
#include "driver/targets.h"
#include "graph/decisions.h"
#include "tests/gpu/harness/device.h"
#include "tests/precisions/executors.h"
#include "tests/precisions/float_network.h"
#include "tests/precisions/quantized_model.h"
#include "tests/support/random_decisions.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// The layers that offer an implementation or a knob of this name take it, with their other knobs at random.
Decisions decisions_with(const std::string& wanted, const GroupedModel& model, const Target& target, Random& random) {
  Decisions decisions;
  for (const Layer& layer : layers_of(model, target).fixed) {
    for (const auto& [name, candidate] : layer.candidates()) {
      if (name != wanted && !candidate.defaults().contains(wanted)) continue;
      Choice choice{std::string(name)};
      do {
        for (const Knob& knob : candidate.knobs)
          choice.knobs[knob.name] = knob.name == wanted ? 1 : random.pick(knob.choices);
      } while (!is_feasible(layer, candidate, choice));
      decisions.choices.emplace(layer.key(), choice);
    }
  }
  return decisions;
}

void expect_answers_with(const std::string& wanted, const TestModel& test, CompileOptions options,
                         const Executor& execute, double tolerance, Random& random) {
  SCOPED_TRACE(test.snippet.nodes);
  options.import = test.snippet.import_options();
  GroupedModel model = read_model(test.snippet.file(test.outputs).path(), options);
  const Decisions decisions = decisions_with(wanted, model, options.target, random);
  ASSERT_FALSE(decisions.choices.empty());
  apply_decisions(decisions, model, options.target);
  const std::vector<Array> expected = test.snippet.outputs(test.outputs);
  EXPECT_TRUE(
      is_close(execute(std::move(model), options, test.snippet.inputs, expected).at(0), expected[0], tolerance));
}

TestModel layers_of_bytes(uint64_t seed) {
  QuantizedModel model(seed, seed % 2 == 0 ? uint8 : int8);
  Random& random = model.random;
  const auto among = [&](const std::vector<int64_t>& choices) { return random.pick(choices); };
  Activation x = model.quantized(model.float_input({among({1, 2}), among({3, 8}), among({5, 7}), among({5, 6})}));
  x = model.quantized(model.convolved(x, {.filters = among({16, 20, 32})}));
  x = model.quantized(model.convolved(x, {.filters = among({16, 21, 40}), .window = 3, .stride = among({1, 2})}));
  return {model.snippet, x.bytes};
}

TestModel layers_of_floats(uint64_t seed) {
  FloatNetwork network(seed, {1, 3, 5, 7});
  const auto among = [&](const std::vector<int64_t>& choices) { return network.random.pick(choices); };
  network.convolve(among({16, 18, 24}), 1);
  network.convolve(among({16, 24, 40}), 3, among({1, 2}));
  network.activate();
  network.convolve(among({16, 21}), 1);
  return {std::move(network).classify(seed % 2 == 0 ? 8 : 5), "y"};
}

CompileOptions in_half_for(const Target& target) {
  CompileOptions options{.target = target};
  options.graph.numerics.precision = Precision::fp16;
  return options;
}

void check_tensor_cores(const Executor& execute, uint64_t models) {
  const Target target = with_gpu(GpuFamily::cuda);
  for (const uint64_t seed : seeds(models)) {
    Random random(seed);
    expect_answers_with("tensor_cores", layers_of_bytes(seed), {.target = target}, execute, 0, random);
    expect_answers_with("tensor_cores", layers_of_floats(seed), in_half_for(target), execute, 5e-3, random);
  }
}

TEST(TensorCores, MatchTheDefinitionsInTheInterpreter) { check_tensor_cores(run_interpreted, 6); }

TEST(TensorCores, AreTheDefaultWhereTheGpuHasThem) {
  const auto implementations_for = [](const TestModel& test, int architecture) {
    CompileOptions options = in_half_for(with_gpu(GpuFamily::cuda));
    options.import = test.snippet.import_options();
    options.target.gpu.value().cuda_architecture = architecture;
    std::string implementations;
    for (const Step& step :
         plan_model(read_model(test.snippet.file(test.outputs).path(), options), options.target).steps)
      implementations += step.explanation.implementation + " ";
    return implementations;
  };
  for (const TestModel& test : {layers_of_bytes(0), layers_of_floats(0)}) {
    EXPECT_THAT(implementations_for(test, 87), HasSubstr("tensor_cores"));
    EXPECT_THAT(implementations_for(test, 53), Not(HasSubstr("tensor_cores")));
  }
}

TEST(OnDevice, TensorCoresMatchTheDefinitions) {
  if (!device_runs(GpuFamily::cuda)) GTEST_SKIP() << "only CUDA has them";
  check_tensor_cores(run_here, 4);
}

TEST(OnDevice, TensorCoresReadHalvesThatTheCpuPacksAtLoad) {
  if (!device_runs(GpuFamily::cuda)) GTEST_SKIP() << "only CUDA has them";
  FloatNetwork network(0, {1, 3, 5, 7});
  network.convolve(64, 1);
  network.convolve(17, 3);
  const Executor packing_at_load = [](GroupedModel model, const CompileOptions& options, const NamedArrays& inputs,
                                      const std::vector<Array>& like) {
    EXPECT_GT(compile(model, options).contents.packing.gpu_bytes, 0);
    return run_here(std::move(model), options, inputs, like);
  };
  Random random(0);
  expect_answers_with("tensor_cores", {std::move(network).classify(8), "y"}, in_half_for(with_gpu(GpuFamily::cuda)),
                      packing_at_load, 5e-3, random);
}

TEST(OnDevice, TexturesHoldWeightsOfEveryType) {
  if (!device_runs(GpuFamily::mali)) GTEST_SKIP() << "only OpenCL has them";
  const Target target = with_gpu(GpuFamily::mali);
  const Executor reading_textures = [](GroupedModel model, const CompileOptions& options, const NamedArrays& inputs,
                                       const std::vector<Array>& like) {
    EXPECT_THAT(std::string(compile(model, options).contents.gpu.source), HasSubstr("read_imageui"));
    return run_here(std::move(model), options, inputs, like);
  };
  Random random(seeds(1)[0]);
  expect_answers_with("texture", layers_of_bytes(0), {.target = target}, reading_textures, 0, random);
  expect_answers_with("texture", layers_of_floats(0), {.target = target}, reading_textures, 1e-4, random);
  if (device_has(float16))
    expect_answers_with("texture", layers_of_floats(0), in_half_for(target), reading_textures, 5e-3, random);
}

}  // namespace
}  // namespace kiln::test
