// Random graphs with routines and run-time extents keep their meaning, and their errors, through all the passes.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "tests/driver/random_model.h"
#include "tests/routines/harness.h"

namespace kiln::test {
namespace {

using RandomExtents = BackEndTest;
INSTANTIATE_TEST_SUITE_P(, RandomExtents, testing::Values(BackEnd::interpreter, BackEnd::threads, BackEnd::device),
                         testing::PrintToStringParamName());

void expect_agreement(const Graph& graph, const Runner& run, const std::vector<Array>& inputs) {
  std::vector<Array> expected;
  const std::string error = input_error_of([&] { expected = evaluate_graph(graph, inputs); });
  if (!error.empty()) {
    const std::string cause = error.substr(0, error.find('\n'));
    EXPECT_THAT([&] { run(inputs); }, testing::ThrowsMessage<std::exception>(testing::HasSubstr(cause)));
    return;
  }
  const std::vector<Array> actual = run(inputs);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(is_close(actual[i], expected[i], 1e-3)) << "output " << i;
}

TEST_P(RandomExtents, AgreeWithTheGraphAtAnyLengths) {
  for (const uint64_t seed : seeds(GetParam() == BackEnd::device ? 3 : 20)) {
    Random random(seed * 8 + static_cast<uint64_t>(GetParam()));
    const auto [snippet, outputs] = random_model_with_extents(random);
    const Graph graph = snippet.graph(outputs);
    OperatorSet cpu_ops;
    for (const Node& node : graph.nodes) {
      if (target().gpu && !node.origins.empty() && random.one_in(10)) cpu_ops.insert(node.origins[0].op_type);
    }
    SCOPED_TRACE(fmt::format("seed {}, x{}\n{}outputs {}\non the CPU: {}", seed,
                             to_string(snippet.inputs[0].second.shape()), snippet.nodes, outputs,
                             fmt::join(cpu_ops, ",")));
    Runner run;
    ASSERT_NO_THROW(run = compile(snippet, outputs, cpu_ops));
    for (int round = 0; round < 4; ++round) {
      std::vector<Array> inputs;
      for (const auto& [name, value] : snippet.inputs) {
        const bool is_cut = round > 0 && value.type() == int64;
        inputs.push_back(is_cut ? integers({random.between(0, value.integers()[0])}) : value);
      }
      EXPECT_NO_THROW(expect_agreement(graph, run, inputs)) << "round " << round;
    }
  }
}

}  // namespace
}  // namespace kiln::test
