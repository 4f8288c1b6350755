// A chain of small kernels for each class, as SSD's exporter writes it.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "driver/merge_launches.h"
#include "driver/share_tensors.h"
#include "graph/pipeline.h"
#include "tests/routines/harness.h"
#include "tests/support/plan_run.h"

namespace kiln::test {
namespace {

constexpr int64_t anchor_count = 60;
constexpr int64_t best = 5;

/// For each class in turn, its best few running sums of scores that are above zero.
Snippet best_of_each(int64_t classes) {
  Snippet snippet{17,
                  "sums = CumSum(scores, c0)\n",
                  {{"scores", Array(float32, {anchor_count, classes})}},
                  {{"zero", floats({0})}, {"most", integers({best})}}};
  std::vector<std::string> parts;
  for (int64_t c = 0; c < classes; ++c) {
    snippet.initializers.emplace_back(fmt::format("c{}", c), Array::of_integers({}, {c}));
    snippet.nodes += fmt::format(
        "s{0} = Gather<axis=1>(sums, c{0})  m{0} = Greater(s{0}, zero)  h{0} = Compress(s{0}, m{0})  "
        "n{0} = Shape(h{0})  k{0} = Min(n{0}, most)  b{0}, i{0} = TopK(h{0}, k{0})\n",
        c);
    parts.push_back(fmt::format("b{}", c));
  }
  snippet.nodes += fmt::format("j = Concat<axis=0>({})  y = Neg(j)", fmt::join(parts, ", "));
  return snippet;
}

Plan program(int64_t classes, const Target& target, const OperatorSet& cpu_ops = {}) {
  Plan plan = make_plan(best_of_each(classes).graph(), target, {.cpu_ops = cpu_ops});
  share_tensors(plan);  // As in a compilation. Until then, each allocation counts as a memory of its own.
  merge_launches(plan);
  return plan;
}

Plan gpu_program(int64_t classes, const OperatorSet& cpu_ops = {}) {
  Target target = x86_64_level(3);
  target.gpu = typical_gpu(GpuFamily::opencl);
  return program(classes, target, cpu_ops);
}

/// How many of a CPU's steps find the scores above zero.
int64_t searches_on(int64_t cores, int64_t classes) {
  Target target = x86_64_level(3);
  target.cores = cores;
  return std::ranges::count_if(program(classes, target).steps,
                               [](const Step& step) { return step.explanation.implementation == "nonzero"; });
}

using PerClass = BackEndTest;
KILN_ON_EVERY_BACK_END(PerClass);

TEST_P(PerClass, ResultsAreJoinedInOrder) {
  constexpr int64_t classes = 26;
  const Runner run = compile(best_of_each(classes));
  Random random(1);
  for (const int64_t highest : {60, 30, 0}) {
    std::vector<double> scores(anchor_count * classes);
    for (double& score : scores) score = static_cast<double>(random.between(-40, highest));
    std::vector<double> expected;
    for (int64_t c = 0; c < classes; ++c) {
      std::vector<double> negated;
      double sum = 0;
      for (int64_t i = c; i < anchor_count * classes; i += classes) {
        sum += scores[i];
        if (sum > 0) negated.push_back(-sum);
      }
      std::ranges::sort(negated);
      expected.insert(expected.end(), negated.begin(), negated.begin() + std::min(std::ssize(negated), best));
    }
    EXPECT_EQ(run({floats({anchor_count, classes}, scores)})[0].reals(), expected);
  }
}

TEST(ManyClasses, TakeFewLaunchesOfFewOperands) {
  const Plan plan = gpu_program(80);
  EXPECT_LT(plan.steps.size(), 25);
  for (const Step& step : plan.steps) EXPECT_LE(step.operands.size(), 64);
}

TEST(ManyClasses, AreSharedAmongACpusCores) {
  EXPECT_EQ(searches_on(4, 26), 1);
  EXPECT_EQ(searches_on(1, 26), 26);
  EXPECT_EQ(searches_on(4, 2), 2) << "so little work does not repay waking a core";
}

TEST(ManyClasses, TakeNoMoreCopiesWhenTheCpuSorts) { EXPECT_LE(count_steps<CopyStep>(gpu_program(10, {"TopK"})), 2); }

}  // namespace
}  // namespace kiln::test
