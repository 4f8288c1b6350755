// Candidates that misbehave in a real worker, and a search that goes on.
#include <gmock/gmock.h>

#include <functional>
#include <map>

#include "driver/tuning/layer_task.h"
#include "driver/tuning/tuned_kernel.h"
#include "ir/team.h"
#include "tests/autotune/small_network.h"
#include "tests/autotune/workers.h"

namespace kiln::tuning {
namespace {

using autotune::Record;
using runner::Outcome;

/// Has a computation run a team kernel on its output buffer in place of its stages.
void replace_body(Computation& computation, const std::function<void(Team&, const Tensor& output)>& body) {
  const Tensor output = dense_binding(computation.parameters.front()).buffer;
  computation.bindings[output] = {computation.parameters.front(), [](const Index& i) { return i[0]; }};
  Team team(Target(), "faulty", 1, 1);
  body(team, output);
  computation.team = std::move(team).finish();
}

void sabotage(Computation& computation, Outcome fault) {
  if (fault == Outcome::wrong) {
    // The first element is never written.
    Binding& binding = computation.bindings.at(computation.output);
    binding.offset = [offset = binding.offset](const Index& i) { return max(offset(i), 1); };
  } else if (fault == Outcome::hung) {
    replace_body(computation, [](Team& team, const Tensor& output) {
      team.repeat_while(output[{0}] < 2, [&] { team.store(output, {0}, output[{0}] * 0.5); });
    });
  } else if (fault == Outcome::crashed) {
    replace_body(computation, [](Team& team, const Tensor& output) {
      const Variable far = team.variable("far", int64_t{1} << 45, {0, 1});
      team.store(output, {far}, 0);
    });
  }
}

TEST(Faults, AreLoggedAndNeverChosenOrTriedAgainAndTheSearchGoesOn) {
  const test::Snippet snippet = test::one_convolution();
  const test::ModelFile folder = snippet.file();
  const Layer layer = test::layers_of(snippet, x86_64_level(2)).at(0);

  // Of four values of a knob, all but the default have a fault.
  autotune::Task task = make_task(layer);
  std::vector<Knob>& knobs = task.space.families.front().knobs;
  task.space.families.resize(1);
  for (Knob& knob : knobs) {
    if (knob.name != "unroll") knob.choices = {knob.standard};
  }
  const std::map<int64_t, Outcome> faults = {
      {1, Outcome::crashed}, {2, Outcome::hung}, {4, Outcome::ok}, {8, Outcome::wrong}};
  ASSERT_EQ(task.space.standard().knobs.at("unroll"), 4);
  task.computations = [&, sound = task.computations](const autotune::Choice& choice) {
    auto computations = std::get<std::vector<Computation>>(sound(choice));
    sabotage(computations.back(), faults.at(choice.knobs.at("unroll")));
    return computations;
  };

  const autotune::Budget budget(1e6);
  autotune::RunnerPool pool({fixture::worker()}, {});
  for (const size_t new_trials : {4, 0}) {
    Workshop workshop(layer.target(), pool, budget, folder.folder() / "log.jsonl");
    workshop.timeout_seconds = 2;
    TunedKernel kernel(layer, task, 1 << 20, workshop);
    for (int batch = 0; batch < 10 && !kernel.is_finished(); ++batch) kernel.search(2, {}, budget.seconds());
    EXPECT_EQ(kernel.history().size(), new_trials);
    EXPECT_EQ(kernel.best()->choice.knobs.at("unroll"), 4);
  }
  std::map<int64_t, Outcome> logged;
  for (const Record& record : autotune::read_log(folder.folder() / "log.jsonl").records)
    logged[record.choice.knobs.at("unroll")] = record.outcome;
  EXPECT_EQ(logged, faults);
}

TEST(Faults, IncludeARightAnswerWithAStoreJustOutsideIt) {
  const test::Snippet snippet = test::one_convolution();
  const test::ModelFile folder = snippet.file();
  const Layer layer = test::layers_of(snippet, x86_64_level(2)).at(0);
  autotune::Task task = make_task(layer);
  std::map<int64_t, int64_t> strays = {{1, -1}, {2, layer.result().element_capacity()}};
  std::vector<autotune::Proposal> proposals;
  for (const int64_t unroll : {4, 1, 2}) {
    proposals.push_back({{task.space.standard()}});
    proposals.back().point.choice.knobs.at("unroll") = unroll;
  }
  task.computations = [&, sound = task.computations](const autotune::Choice& choice) {
    auto computations = std::get<std::vector<Computation>>(sound(choice));
    const auto stray = strays.find(choice.knobs.at("unroll"));
    if (stray == strays.end()) return computations;
    computations.push_back(computations.back());
    replace_body(computations.back(), [&](Team& team, const Tensor& output) {
      team.store(output, {team.variable("stray", stray->second, {0, 1})}, 1);
    });
    return computations;
  };

  const autotune::Budget budget(1e6);
  autotune::RunnerPool pool({fixture::worker()}, {});
  Workshop workshop(layer.target(), pool, budget, folder.folder() / "log.jsonl");
  TunedKernel(layer, task, 1 << 20, workshop).measure(proposals, budget.seconds());
  const auto ended = [](Outcome outcome) { return testing::Field(&Record::outcome, outcome); };
  EXPECT_THAT(workshop.log.records,
              testing::ElementsAre(ended(Outcome::ok), ended(Outcome::wrong), ended(Outcome::wrong)));
}

}  // namespace
}  // namespace kiln::tuning
