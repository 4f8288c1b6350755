// When a verdict is followed, on logs that are written by hand.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <string>
#include <vector>

#include "autotune/log/history.h"
#include "autotune/log/log.h"
#include "autotune/log/match_log.h"
#include "autotune/search/task.h"
#include "tests/autotune/small_network.h"

namespace kiln::autotune {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// The verdict changes a layout, and gives one kernel another schedule than its default.
class MatchLogTest : public testing::Test {
 protected:
  void SetUp() override {
    Decisions plan{.layouts = {{.group = free_values(grouped.blocks.front()).front().writer, .writes_other = true}}};
    const std::vector<Layer> layers = layers_of(rearranged(grouped, plan, target), target).fixed;
    for (const Layer& layer : layers) {
      const Task task = make_task(layer);
      Choice choice = task.space.default_choice();
      if (&layer == &layers.back()) choice.knobs.at("unroll") = 1;
      plan.choices[task.key] = choice;
      trial.loops = std::get<Point>(task.examine(choice)).loops;
    }
    write_decisions(plan, grouped, target, verdict);
    trial.key.kernel = layers.back().key();
    trial.choice = plan.choices.at(trial.key.kernel);
  }

  [[nodiscard]] std::string notes() const {
    const std::filesystem::path path = file.folder() / "log.jsonl";
    for (const Record& record : {trial, verdict}) LogWriter(path).append(record);
    return fmt::to_string(fmt::join(match_log({path}, grouped, target).notes, "\n"));
  }

  test::Snippet snippet = test::small_network();
  test::ModelFile file = snippet.file();
  Target target = x86_64_level(2);
  GroupedModel grouped = group_model(snippet.graph(), target);
  Record trial{.key = {"", "board"}, .target = target.name, .time = 1, .ms = 1};
  Record verdict{
      .kind = Record::Kind::verdict, .key = {model_key(grouped, target), "board"}, .target = target.name, .time = 2};
};

TEST_F(MatchLogTest, FollowsAValidVerdict) {
  EXPECT_THAT(notes(), AllOf(HasSubstr("1 layers change layout"), Not(HasSubstr("\n"))));
}

TEST_F(MatchLogTest, CountsTheRecordsThatAnOlderVerdictOverrules) {
  trial.time = 3;
  EXPECT_THAT(notes(), HasSubstr("1 record(s) are newer than the verdict"));
}

TEST_F(MatchLogTest, AppliesAScheduleWhoseLoopsHaveChangedOrThatLacksANewKnob) {
  trial.loops = "0";
  trial.choice.knobs.erase("prefetch");
  verdict.choices.at(trial.key.kernel) = trial.choice;
  EXPECT_THAT(notes(), AllOf(HasSubstr("6 of 6 kernels"), HasSubstr("1 layers change layout"),
                             HasSubstr("1 kernel(s) have changed")));
}

TEST_F(MatchLogTest, DropsTheLayoutsOfAStaleVerdict) {
  verdict.choices.at(trial.key.kernel).knobs["unroll"] = 99;
  EXPECT_THAT(notes(), AllOf(HasSubstr("the verdict is stale"), Not(HasSubstr("change layout"))));
}

TEST_F(MatchLogTest, RegroupsASectionAndDropsOneThatTheModelLacks) {
  const Section section = find_sections(grouped.blocks.front(), target).at(0);
  verdict.layouts.clear();
  verdict.grouping[section.key] = {section_implementation, {{"chain.1", 1}}};
  EXPECT_THAT(notes(), AllOf(HasSubstr("of 5 kernels"), HasSubstr("1 part(s) of the graph"), Not(HasSubstr("stale"))));
  verdict.grouping = {{"section of another model", {section_implementation, {{"chain.1", 1}}}}};
  EXPECT_THAT(notes(),
              AllOf(HasSubstr("of 6 kernels"), HasSubstr("the verdict is stale"), Not(HasSubstr("regrouped"))));
}

TEST_F(MatchLogTest, DropsAVerdictsScheduleThatEverAnsweredWrongly) {
  trial.outcome = Outcome::wrong;
  EXPECT_THAT(notes(), HasSubstr("not tuned, stale: its schedule was once logged as 'wrong'"));
}

TEST_F(MatchLogTest, KeepsOneBoardsRecordsFromAnother) {
  trial.core = verdict.core = "gracemont";
  target.tune_cpu = "tremont";
  EXPECT_THAT(notes(), AllOf(HasSubstr(": 0 of"), HasSubstr("a board with gracemont cores, and this one has tremont")));
  target.tune_cpu = "gracemont";
  EXPECT_THAT(notes(), AllOf(HasSubstr("1 layers change layout"), Not(HasSubstr("\n"))));
}

TEST_F(MatchLogTest, SaysSoIfTheRecordsNameNoBoard) {
  target.tune_cpu = "tremont";
  EXPECT_THAT(notes(),
              AllOf(HasSubstr("1 layers change layout"), HasSubstr("do not say that they are for this board")));
}

TEST(LogOfVersion1, KeepsItsLayersApartWhereTheyAreNowChained) {
  const test::Snippet snippet{
      17,
      "a = Conv(x, e)  y = Conv<group=12, pads=[1,1,1,1]>(a, d)",
      {{"x", test::random_floats({1, 4, 48, 9}, 1)}},
      {{"e", test::random_floats({12, 4, 1, 1}, 2)}, {"d", test::random_floats({12, 1, 3, 3}, 3)}}};
  const test::ModelFile file = snippet.file();
  const std::filesystem::path path = file.folder() / "log.jsonl";
  Target target = x86_64_level(2);
  Record verdict{
      .kind = Record::Kind::verdict, .key = {"model", "board"}, .target = target.name, .time = 2, .version = 1};
  for (const Layer& layer : test::layers_of(snippet, target)) {
    const Task task = make_task(layer);
    const std::string digest = std::to_string(verdict.choices.size());
    verdict.choices[digest] = task.space.default_choice();
    LogWriter(path).append({.key = {digest, "board"},
                            .target = target.name,
                            .description = task.description,
                            .time = 1,
                            .choice = task.space.default_choice(),
                            .ms = 1,
                            .version = 1});
  }
  target.l2_bytes = 8 << 10;
  ASSERT_EQ(test::layers_of(snippet, target).size(), 1);

  const auto notes = [&] {
    const LogMatch match = match_log({.path = path, .is_required = true}, group_model(snippet.graph(), target), target);
    return fmt::to_string(fmt::join(match.notes, "\n"));
  };
  EXPECT_THAT(notes(), AllOf(HasSubstr("2 of 2 kernels"), HasSubstr("not timed in the whole model")));
  LogWriter(path).append(verdict);
  EXPECT_THAT(notes(), AllOf(HasSubstr("2 of 2 kernels"), Not(HasSubstr("not timed in the whole model"))));
}

}  // namespace
}  // namespace kiln::autotune
