// Candidates that misbehave in a real worker, and a search that goes on.
#include <gmock/gmock.h>

#include <functional>
#include <map>

#include "autotune/search/task.h"
#include "autotune/tuned_kernel.h"
#include "driver/targets.h"
#include "ir/work_group.h"
#include "runtime/gpu.h"
#include "tests/autotune/small_network.h"
#include "tests/autotune/workers.h"
#include "tests/support/missing_tool.h"

namespace kiln::autotune {
namespace {

/// Has a computation run a work-group kernel on its output buffer in place of its stages.
void replace_body(Computation& computation, const std::function<void(WorkGroup&, const Tensor& output)>& body) {
  const Tensor output = dense_binding(computation.parameters.front()).buffer;
  computation.bindings[output] = {computation.parameters.front(), [](const Index& i) { return i[0]; }};
  WorkGroup work_group(Target(), "faulty", 1, 1);
  body(work_group, output);
  computation.routine_kernel = std::move(work_group).finish();
}

void sabotage(Computation& computation, Outcome fault) {
  if (fault == Outcome::wrong) {
    // The first element is never written.
    Binding& binding = computation.bindings.at(computation.output);
    binding.offset = [offset = binding.offset](const Index& i) { return max(offset(i), 1); };
  } else if (fault == Outcome::hung) {
    replace_body(computation, [](WorkGroup& work_group, const Tensor& output) {
      work_group.repeat_while(output[{0}] < 2, [&] { work_group.store(output, {0}, output[{0}] * 0.5); });
    });
  } else if (fault == Outcome::crashed) {
    replace_body(computation, [](WorkGroup& work_group, const Tensor& output) {
      const Variable far = work_group.variable("far", int64_t{1} << 45, {0, 1});
      work_group.store(output, {far}, 0);
    });
  }
}

TEST(Faults, AreLoggedAndNeverChosenOrTriedAgainAndTheSearchGoesOn) {
  const test::Snippet snippet = test::one_convolution();
  const test::ModelFile folder = snippet.file();
  const Layer layer = test::layers_of(snippet, x86_64_level(2)).at(0);

  // Of four values of a knob, all but the default have a fault.
  Task task = make_task(layer);
  std::vector<Knob>& knobs = task.space.algorithms.front().knobs;
  task.space.algorithms.resize(1);
  for (Knob& knob : knobs) {
    if (knob.name != "unroll") knob.choices = {knob.default_value};
  }
  const std::map<int64_t, Outcome> faults = {
      {1, Outcome::crashed}, {2, Outcome::hung}, {4, Outcome::ok}, {8, Outcome::wrong}};
  ASSERT_EQ(task.space.default_choice().knobs.at("unroll"), 4);
  task.computations = [&, sound = task.computations](const Choice& choice) {
    auto computations = std::get<std::vector<Computation>>(sound(choice));
    sabotage(computations.back(), faults.at(choice.knobs.at("unroll")));
    return computations;
  };

  const Budget budget(1e6);
  RunnerPool pool({fixture::worker()}, {});
  for (const size_t new_trials : {4, 0}) {
    Context context(layer.target(), pool, budget, folder.folder() / "log.jsonl");
    context.timeout_seconds = 2;
    TunedKernel kernel(layer, task, 1 << 20, context);
    for (int batch = 0; batch < 10 && !kernel.is_finished(); ++batch) kernel.search(2, {}, {}, budget.seconds());
    EXPECT_EQ(kernel.history().size(), new_trials);
    EXPECT_EQ(kernel.best()->choice.knobs.at("unroll"), 4);
  }
  std::map<int64_t, Outcome> logged;
  for (const Record& record : read_log(folder.folder() / "log.jsonl").records)
    logged[record.choice.knobs.at("unroll")] = record.outcome;
  EXPECT_EQ(logged, faults);
}

TEST(Faults, OfOneCandidateSpareThoseInTheSameOpenClProgram) {
  if (runtime::opencl::list_devices().devices.empty()) LACK_TOOL() << "there is no OpenCL device";
  const test::Snippet snippet = test::one_convolution();
  const test::ModelFile folder = snippet.file();
  const Layer layer = test::layers_of(snippet, find_target("opencl")).at(0);
  Task task = make_task(layer);
  std::vector<Proposal> proposals(3, {{task.space.default_choice()}});
  proposals[1].point.choice.knobs.at("threads") = 8;
  proposals[2].point.choice.knobs.at("threads") = 16;
  task.computations = [&, sound = task.computations](const Choice& choice) {
    auto computations = std::get<std::vector<Computation>>(sound(choice));
    if (choice == proposals[1].point.choice) sabotage(computations.back(), Outcome::wrong);
    return computations;
  };

  const Budget budget(1e6);
  RunnerPool pool({fixture::worker()}, {.api = abi::Device::opencl});
  Context context(layer.target(), pool, budget, folder.folder() / "log.jsonl");
  context.timeout_seconds = 120;
  TunedKernel(layer, task, 1 << 20, context).measure(proposals, budget.seconds());
  EXPECT_EQ(context.log.records.size(), proposals.size());
  for (const Record& record : context.log.records)
    EXPECT_EQ(has_time(record.outcome), record.choice != proposals[1].point.choice) << describe(record.choice);
}

TEST(Faults, IncludeARightAnswerWithAStoreJustOutsideIt) {
  const test::Snippet snippet = test::one_convolution();
  const test::ModelFile folder = snippet.file();
  const Layer layer = test::layers_of(snippet, x86_64_level(2)).at(0);
  Task task = make_task(layer);
  std::map<int64_t, int64_t> strays = {{1, -1}, {2, layer.result().element_capacity()}};
  std::vector<Proposal> proposals;
  for (const int64_t unroll : {4, 1, 2}) {
    proposals.push_back({{task.space.default_choice()}});
    proposals.back().point.choice.knobs.at("unroll") = unroll;
  }
  task.computations = [&, sound = task.computations](const Choice& choice) {
    auto computations = std::get<std::vector<Computation>>(sound(choice));
    const auto stray = strays.find(choice.knobs.at("unroll"));
    if (stray == strays.end()) return computations;
    computations.push_back(computations.back());
    replace_body(computations.back(), [&](WorkGroup& work_group, const Tensor& output) {
      work_group.store(output, {work_group.variable("stray", stray->second, {0, 1})}, 1);
    });
    return computations;
  };

  const Budget budget(1e6);
  RunnerPool pool({fixture::worker()}, {});
  Context context(layer.target(), pool, budget, folder.folder() / "log.jsonl");
  TunedKernel(layer, task, 1 << 20, context).measure(proposals, budget.seconds());
  const auto ended = [](Outcome outcome) { return testing::Field(&Record::outcome, outcome); };
  EXPECT_THAT(context.log.records,
              testing::ElementsAre(ended(Outcome::ok), ended(Outcome::wrong), ended(Outcome::wrong)));
}

}  // namespace
}  // namespace kiln::autotune
