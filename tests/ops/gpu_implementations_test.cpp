// Every GPU implementation, interpreted. tests/gpu/ runs fewer of the same problems on drivers.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "ir/interpreter.h"
#include "ops/implementation.h"
#include "tests/support/random_problem.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;

void expect_right_answers(GpuFamily family) {
  std::mt19937 random(static_cast<uint32_t>(family));
  Gpu gpu = typical_gpu(family);
  for (int round = 0; round < 8; ++round) {
    gpu.prefers_half = round % 2 == 1;
    for (const ProblemKind kind : problem_kinds) {
      const std::vector<KnobTrial> trials = random_trials(kind, gpu, 2, random);
      EXPECT_FALSE(trials.empty());
      for (const KnobTrial& trial : trials) {
        SCOPED_TRACE(trial.description);
        EXPECT_LE(trial.kernel.threads, gpu.most_threads);
        interpret(trial.kernel, trial.arguments);
        EXPECT_EQ(trial.arguments[0].reals(), trial.expected.reals());
      }
    }
  }
}

TEST(GpuImplementations, PortableOnesMatchTheirDefinitions) { expect_right_answers(GpuFamily::opencl); }
TEST(GpuImplementations, IntelsMatchTheirDefinitions) { expect_right_answers(GpuFamily::intel); }
TEST(GpuImplementations, MalisMatchTheirDefinitions) { expect_right_answers(GpuFamily::mali); }
TEST(GpuImplementations, CudasMatchTheirDefinitions) { expect_right_answers(GpuFamily::cuda); }

/// For a padded 3×3 convolution of 64 channels on Mali.
OrRefusal<Offer> direct_offer(int64_t side, Type type = float32) {
  Problem problem{.primitive = {Convolution{Window(2, {.size = 3, .pad = 1, .outputs = side})},
                                {placeholder("x", type, {1, 64, side, side}), placeholder("w", type, {64, 64, 3, 3})}},
                  .input_channel_block = 64,
                  .output_channel_block = 64};
  problem.target.gpu = typical_gpu(GpuFamily::mali);
  const std::vector<Implementation> all = implementations_of(problem);
  return std::ranges::find(all, "direct", &Implementation::name)->offer(problem);
}

TEST(GpuImplementations, SmallMapsGetSmallTiles) {
  const auto rows = [](int64_t side) { return std::get<Offer>(direct_offer(side)).defaults().at("rows"); };
  EXPECT_EQ(rows(4), 1);
  EXPECT_GE(rows(56), 4);
}

TEST(GpuImplementations, RefusalsGiveTheirReason) {
  EXPECT_THAT(std::get<Refusal>(direct_offer(56, float64)).reason, HasSubstr("not float32"));
  const Offer offer = std::get<Offer>(direct_offer(56));
  KnobValues knobs = offer.defaults();
  knobs["rows"] = 16;
  EXPECT_THAT(std::get<Refusal>(offer.realise(knobs)).reason, HasSubstr("registers, but a thread has 64"));
}

}  // namespace
}  // namespace kiln::test
