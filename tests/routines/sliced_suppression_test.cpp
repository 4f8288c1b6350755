// NonMaxSuppression with no limit, of whose result the model reads only a part.
#include <gmock/gmock.h>

#include <algorithm>

#include "graph/passes/push_down_limits.h"
#include "ir/routine.h"
#include "tests/routines/harness.h"

namespace kiln::test {
namespace {

constexpr int64_t box_count = 30;
constexpr int64_t slice = 6;

struct Reading {
  std::string nodes;  ///< They make `y` from the rows of `kept`.
  bool is_prefix = false;
};

/// Those of a prefix come first.
const std::vector<Reading>& readings() {
  static const std::vector<Reading> all = {
      {"y = Slice(kept, zero, few, zero)", true},
      {"k = Gather<axis=1>(kept, two)  s = Slice(k, zero, few, zero)  y = Gather<axis=1>(boxes, s)", true},
      {"k = Gather<axis=1>(kept, two)  b = Gather<axis=1>(boxes, k)  y = Slice(b, zero, few, one)", true},
      {"a = Slice(kept, zero, few, zero)  b = Slice(kept, zero, one, zero)  y = Concat<axis=0>(a, b)", true},
      {"f = Reshape(kept, flat)  y = Slice(f, zero, few, zero)", true},
      {"y = Identity(kept)"},
      {"y = Slice(kept, one, few, zero)"},
      {"n = Neg(few)  y = Slice(kept, n, endless, zero)"},
      {"s = Slice(kept, zero, few, zero)  n = Shape<end=1>(kept)  y = Add(s, n)"},
      {"s = Slice(kept, zero, few, zero)  n = ReduceSum<keepdims=0>(kept)  y = Add(s, n)"},
      {"c = CumSum<reverse=1>(kept, axis)  y = Slice(c, zero, few, zero)"},
  };
  return all;
}

Snippet snippet_for(const Reading& reading, int64_t classes) {
  return {17,
          "kept = NonMaxSuppression(boxes, scores, endless, half, half)  " + reading.nodes,
          {{"boxes", Array(float32, {1, box_count, 4})}, {"scores", Array(float32, {1, classes, box_count})}},
          {{"endless", integers({int64_t{1} << 40})},
           {"half", floats({0.5})},
           {"zero", integers({0})},
           {"one", integers({1})},
           {"flat", integers({-1})},
           {"few", integers({slice})},
           {"axis", Array::of_integers({}, {0})},
           {"two", Array::of_integers({}, {2})}}};
}

int64_t limit_after_the_pass(Graph graph) {
  push_down_limits(graph);
  const auto is_limited = [](const Node& node) {
    return node.definition.is_routine() && node.definition.routine().limit_operand;
  };
  const Routine& routine = std::ranges::find_if(graph.nodes, is_limited)->definition.routine();
  return routine.operands[routine.limit_operand.value()].range().max;
}

TEST(PushDownLimits, StopsAtTheSliceOnlyIfNothingLooksFurther) {
  for (const Reading& reading : readings()) {
    for (const int64_t classes : {1, 3})
      EXPECT_EQ(limit_after_the_pass(snippet_for(reading, classes).graph()) < box_count, reading.is_prefix)
          << reading.nodes;
  }
  EXPECT_EQ(limit_after_the_pass(snippet_for(readings().front(), 1).graph()), slice);
  EXPECT_GE(limit_after_the_pass(snippet_for(readings().front(), 1).graph("y kept")), box_count);
}

using SlicedSuppression = BackEndTest;
KILN_ON_EVERY_BACK_END(SlicedSuppression);

TEST_P(SlicedSuppression, GivesWhatTheWholeListWould) {
  Random random(1);
  for (size_t position = 0; readings()[position].is_prefix; ++position) {
    const int64_t classes = position % 2 == 0 ? 3 : 1;
    const Snippet snippet = snippet_for(readings()[position], classes);
    const Runner run = compile(snippet);
    // From no box above the threshold to many more than the slice.
    for (const int64_t lowest_score : {-4000, -400, -40, 0}) {
      std::vector<double> corners(box_count * 4);
      std::vector<double> scores(classes * box_count);
      for (double& corner : corners) corner = static_cast<double>(random.between(0, 20));
      for (double& score : scores) score = static_cast<double>(random.between(lowest_score, 40));
      const std::vector inputs = {floats({1, box_count, 4}, corners), floats({1, classes, box_count}, scores)};
      EXPECT_TRUE(is_close(run(inputs)[0], evaluate_graph(snippet.graph(), inputs)[0], 0)) << snippet.nodes;
    }
  }
}

}  // namespace
}  // namespace kiln::test
