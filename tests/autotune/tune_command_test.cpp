// `kiln tune` and `--log`, as a user would run them. Nothing here depends on which schedule is faster.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>

#include "autotune/log/log.h"
#include "graph/sections.h"
#include "runtime/opencl/devices.h"
#include "tests/autotune/small_network.h"
#include "tests/autotune/workers.h"
#include "tests/support/missing_tool.h"

namespace kiln::autotune {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// A pooling, whose space is so small that a search ends by exhausting it, however fast the machine is.
test::Snippet pooling() {
  return {17, "y = MaxPool<kernel_shape=[2,2]>(x)", {{"x", test::random_floats({1, 8, 5, 5}, 1)}}};
}

class TuneCommandTest : public testing::Test {
 protected:
  /// Runs a shell script in the model's folder. Returns all that it prints, and then its status.
  [[nodiscard]] std::string shell(const std::string& script) const {
    const std::string command = fmt::format(
        "cd '{}' && export KILN_CACHE_DIR=$PWD/cache PATH=\"$(dirname '{}'):$PATH\" && {{ {}\n}} >said 2>&1",
        model->folder().string(), KILN_PROGRAM, script);
    const int status = std::system(command.c_str());
    std::ifstream said(model->folder() / "said");
    return std::string(std::istreambuf_iterator(said), {}) + fmt::format("status {}", WEXITSTATUS(status));
  }

  [[nodiscard]] std::string tune(const std::string& options = "") const { return shell(tuning + options); }
  [[nodiscard]] std::string compile(const std::string& options = "") const {
    return shell("kiln compile model.onnx -o model.kiln --log log.jsonl --require-tuned " + options);
  }

  void SetUp() override { use(pooling()); }

  void use(const test::Snippet& snippet) {
    const std::string shape = to_string(snippet.inputs.front().second.shape());
    model = std::make_unique<test::ModelFile>(
        snippet.opset, fmt::format("(float{} x) => (float y) {{ {} }}", shape, snippet.nodes), snippet.initializers);
  }

  [[nodiscard]] std::filesystem::path log() const { return model->folder() / "log.jsonl"; }
  [[nodiscard]] std::vector<Record> records(Record::Kind kind) const {
    std::vector<Record> all = read_log(log()).records;
    std::erase_if(all, [&](const Record& record) { return record.kind != kind; });
    return all;
  }

  /// Without those of the copies into and out of channels-last.
  [[nodiscard]] std::vector<Record> trials_of_primitives() const {
    std::vector<Record> trials = records(Record::Kind::trial);
    std::erase_if(trials, [](const Record& trial) { return trial.choice.implementation == generic_implementation; });
    return trials;
  }

  void rewrite_log(const std::function<void(Record&)>& change) const {
    std::vector<Record> all = read_log(log()).records;
    std::filesystem::remove(log());
    LogWriter writer(log());
    for (Record& record : all) {
      change(record);
      writer.append(record);
    }
  }

  void expect_no_trial_twice() const {
    std::set<std::pair<Key, Choice>> seen;
    for (const Record& trial : records(Record::Kind::trial))
      EXPECT_TRUE(seen.emplace(trial.key, trial.choice).second) << describe(trial.choice);
  }

  /// Starts a long search, and sends it a signal once it has logged some trials of a convolution.
  [[nodiscard]] std::string signal_a_search(const std::string& signal) const {
    return shell(fmt::format(R"(touch log.jsonl; lines=$(($(grep -c '"rows"' log.jsonl) + 3)); {} & search=$!
        while [ $(grep -c '"rows"' log.jsonl) -lt $lines ] && kill -0 $search; do sleep 0.02; done
        kill -{} $search; wait $search)",
                             tuning, signal));
  }

  const std::string tuning = "kiln tune model.onnx --log log.jsonl --budget 1h ";
  std::unique_ptr<test::ModelFile> model;
};

auto ends_with_status(int status) { return testing::EndsWith(fmt::format("status {}", status)); }
auto says(const std::string& text, int status = 0) { return AllOf(HasSubstr(text), ends_with_status(status)); }

TEST_F(TuneCommandTest, TunesTimesTheWholeModelAndCompilesWhatItKept) {
  ASSERT_THAT(tune("--report report.html"), says("whole model:"));
  EXPECT_THAT(shell("grep -c 'measured peak' report.html"), ends_with_status(0));
  EXPECT_THAT(shell("grep -c MaxPool report.html"), ends_with_status(0));
  for (const Record& trial : records(Record::Kind::trial)) EXPECT_TRUE(has_time(trial.outcome)) << trial.detail;
  ASSERT_THAT(compile(), says("1 of 1 kernels were searched"));

  // The verdict decides, whatever the trials say, and `kiln log best` keeps it.
  const Choice slowest = std::ranges::max(trials_of_primitives(), {}, &Record::ms).choice;
  const std::string key = trials_of_primitives().front().key.kernel;
  rewrite_log([&](Record& record) { record.choices = {{key, slowest}}; });
  ASSERT_THAT(shell("kiln log best log.jsonl -o best.jsonl && kiln inspect model.onnx --log best.jsonl --json >plan"),
              ends_with_status(0));
  const nlohmann::json steps = nlohmann::json::parse(std::ifstream(model->folder() / "plan"))["steps"];
  const auto tuned = std::ranges::find_if(steps, [](const nlohmann::json& step) { return step["tuned"] == true; });
  ASSERT_NE(tuned, steps.end());
  EXPECT_EQ((*tuned)["knobs"], nlohmann::json(slowest.knobs));
}

TEST_F(TuneCommandTest, CountsTheKernelsThatLeaveTheirDefaults) {
  const std::string said = tune("--report report.html");
  const std::vector<Record> trials = records(Record::Kind::trial);
  EXPECT_THAT(said,
              AllOf(HasSubstr(fmt::format("\n{} trial(s) in", trials.size())), says("every schedule has been tried")));
  EXPECT_THAT(shell(fmt::format("grep -c '>{}</b>trials' report.html", trials.size())), ends_with_status(0));
  for (const size_t kept : {0, 1}) {
    const Record trial = trials_of_primitives().at(kept);
    rewrite_log([&](Record& record) { record.choices = {{trial.key.kernel, trial.choice}}; });
    EXPECT_THAT(compile(), says(fmt::format("; {} change schedule", kept)));
  }
}

TEST_F(TuneCommandTest, LearnsFromAnotherModelsSearchUnasked) {
  ASSERT_THAT(tune(), AllOf(Not(HasSubstr("also learns")), ends_with_status(0)));
  EXPECT_THAT(tune(), Not(HasSubstr("also learns")));
  ASSERT_THAT(shell("rm log.jsonl"), ends_with_status(0));
  EXPECT_THAT(tune(), AllOf(HasSubstr("the log has 0 trial(s)"), says("also learns from")));
}

TEST_F(TuneCommandTest, FindsRightTheSchedulesThatRearrangeTheirInputFirst) {
  use({17, "y = Conv(x, w)", {{"x", Array(float32, {1, 3, 8, 8})}}, {{"w", test::random_floats({8, 3, 3, 3}, 1)}}});
  ASSERT_THAT(shell(fmt::format(R"({} & search=$!
        until grep -qs '"winograd"' log.jsonl || ! kill -0 $search; do sleep 0.02; done
        kill $search; wait $search; grep -c '"winograd"' log.jsonl)",
                                tuning)),
              ends_with_status(0));
  for (const Record& trial : records(Record::Kind::trial)) EXPECT_TRUE(has_time(trial.outcome)) << trial.detail;
}

TEST_F(TuneCommandTest, ResumesAfterBeingKilledOrInterrupted) {
  use(test::one_convolution());
  ASSERT_THAT(signal_a_search("KILL"), ends_with_status(128 + 9));
  const size_t survivors = trials_of_primitives().size();
  std::ofstream(log(), std::ios::app) << R"({"kiln_log":1,"ki)";

  EXPECT_THAT(signal_a_search("TERM"), AllOf(HasSubstr(fmt::format("the log has {} trial(s)", survivors)),
                                             HasSubstr("unfinished"), says("interrupted")));
  EXPECT_GT(trials_of_primitives().size(), survivors);
  expect_no_trial_twice();
  EXPECT_THAT(compile(), says("not timed in the whole model"));
}

TEST_F(TuneCommandTest, GoesOnWhenARunnerDies) {
  // The first worker is killed once there are two trials.
  std::ofstream(model->folder() / "flaky.sh") << fmt::format(R"(
      if mkdir started 2>/dev/null; then
        (while kill -0 $$; do [ $(cat log.jsonl | wc -l) -ge 2 ] && kill -9 $$ && exit; sleep 0.01; done) \
            </dev/null >/dev/null 2>&1 &
      fi
      exec {})",
                                                             fixture::worker());
  EXPECT_THAT(tune("--runner 'sh flaky.sh' --no-graph-tuner"), AllOf(HasSubstr("warning: "), says("whole model:")));
  const size_t trials = trials_of_primitives().size();
  ASSERT_THAT(shell("rm log.jsonl && " + tuning + "--no-graph-tuner"), says("every schedule has been tried"));
  EXPECT_EQ(trials, trials_of_primitives().size());
}

TEST_F(TuneCommandTest, UsesNoRecordFromAnotherDeviceOrThreadCountOrTarget) {
  ASSERT_THAT(tune("--threads 1"), ends_with_status(0));
  EXPECT_THAT(compile("--threads 3"), says("the records are for --threads 1", 1));
  EXPECT_THAT(compile("--threads 1 --target opencl"), says("the records are for --target x86-64", 1));
  EXPECT_THAT(compile("--threads 1 --no-winograd"), says("for another --precision, --no-winograd", 1));

  rewrite_log([](Record& record) { record.key.device = "Other board"; });
  EXPECT_THAT(compile("--threads 1"), AllOf(HasSubstr("0 of 1 kernels"), says("from 'Other board'", 1)));
  EXPECT_THAT(shell("kiln inspect model.onnx --log log.jsonl --threads 1"),
              AllOf(says("0 of 1"), Not(HasSubstr(": tuned\n"))));
  EXPECT_THAT(compile("--threads 1 --log-device Other"), says("1 of 1 kernels were searched for 'Other board'"));
  EXPECT_THAT(tune("--threads 1"), says("the log has 0 trial(s)"));
}

TEST_F(TuneCommandTest, ReportsStaleRecordsAndNeverAppliesThem) {
  ASSERT_THAT(tune(), ends_with_status(0));
  const std::vector<std::pair<std::string, std::function<void(Choice&)>>> changes = {
      {"pixels=99 is not offered", [](Choice& choice) { choice.knobs["pixels"] = 99; }},
      {"no knob 'ancient'", [](Choice& choice) { choice.knobs["ancient"] = 1; }},
      {"'ancient' is not offered", [](Choice& choice) { choice.implementation = "ancient"; }}};
  for (const auto& change : changes) {
    rewrite_log([&](Record& record) {
      if (record.kind != Record::Kind::verdict) change.second(record.choice);
      for (auto& [key, choice] : record.choices) change.second(choice);
    });
    EXPECT_THAT(compile(), AllOf(HasSubstr("0 of 1 kernels"), says(change.first, 1)));
  }
  EXPECT_THAT(tune(), says("record(s) are for kernels that have changed"));
  EXPECT_THAT(compile(), says("1 of 1 kernels"));
}

TEST_F(TuneCommandTest, AppliesRecordsWhoseLoopsHaveChangedAndTimesThemAgain) {
  ASSERT_THAT(tune(), ends_with_status(0));
  const size_t trials = records(Record::Kind::trial).size();
  rewrite_log([](Record& record) { record.loops += " of old"; });
  EXPECT_THAT(compile(), AllOf(HasSubstr("1 of 1 kernels"), says("1 kernel(s) have changed")));
  ASSERT_THAT(tune(), says("the best are timed again"));
  EXPECT_EQ(records(Record::Kind::trial).size(), 2 * trials);
  EXPECT_THAT(compile(), AllOf(says("1 of 1 kernels"), Not(HasSubstr("have changed"))));
}

TEST_F(TuneCommandTest, TriesAgainWhatTheDeviceRefused) {
  ASSERT_THAT(tune("--shard 1/1"), ends_with_status(0));
  const size_t trials = records(Record::Kind::trial).size();
  rewrite_log([](Record& record) { record.outcome = Outcome::refused; });
  ASSERT_THAT(tune("--shard 1/1"), ends_with_status(0));
  EXPECT_EQ(records(Record::Kind::trial).size(), 2 * trials);
}

TEST_F(TuneCommandTest, MeasuresOtherLayoutsAndTheirReorders) {
  use({17,
       "p = MaxPool<kernel_shape=[2,2]>(x)  y = AveragePool<kernel_shape=[2,2]>(p)",
       {{"x", test::random_floats({1, 32, 3, 3}, 1)}}});
  ASSERT_THAT(tune(), says("whole model:"));
  for (const Record& trial : records(Record::Kind::trial)) EXPECT_TRUE(has_time(trial.outcome)) << trial.detail;
  EXPECT_THAT(shell("kiln log show log.jsonl"),
              AllOf(HasSubstr("-> 1x32x2x2 by 16"), HasSubstr("copy: 1x32x2x2 by 16")));
  EXPECT_THAT(compile(), says("2 of 2 kernels"));
}

TEST_F(TuneCommandTest, TriesLayersAsAChainUnlessToldNotTo) {
  use({17,
       "p = MaxPool<kernel_shape=[2,2]>(x)  y = AveragePool<kernel_shape=[2,2]>(p)",
       {{"x", test::random_floats({1, 8, 8, 3}, 1)}}});
  const auto is_chained = [](const Record& trial) {
    return trial.choice == Choice{section_implementation, {{"chain.1", 1}}};
  };
  ASSERT_THAT(tune("--threads 1 --no-graph-tuner"), says("whole model:"));
  EXPECT_EQ(std::ranges::count_if(records(Record::Kind::trial), is_chained), 0);
  ASSERT_THAT(tune("--threads 1"), says("whole model:"));
  EXPECT_EQ(std::ranges::count_if(records(Record::Kind::trial), is_chained), 1);
  EXPECT_THAT(compile("--threads 1"), ends_with_status(0));
}

TEST_F(TuneCommandTest, TunesRoutinesAndOpenSizesInTheirModel) {
  model = std::make_unique<test::ModelFile>(17,
                                            "(float[1,8,5,width] x) => (float y) { p = MaxPool<kernel_shape=[2,2]>(x)  "
                                            "axis = Constant<value=int64{3}>()  y = CumSum(p, axis) }");
  const std::string shape = "--shape x:1x8x5x2..40 ";
  ASSERT_THAT(shell("touch log.jsonl"), ends_with_status(0));
  EXPECT_THAT(compile(shape), says("there is no record", 1));
  ASSERT_THAT(tune(shape), says("whole model:"));
  EXPECT_THAT(compile(shape), ends_with_status(0));
  EXPECT_THAT(compile(shape + "--threads 61"), says("the records are for --threads", 1));
  std::map<std::string, std::set<Choice>> tried;
  for (const Record& trial : records(Record::Kind::trial)) {
    EXPECT_TRUE(has_time(trial.outcome)) << trial.detail;
    tried[trial.choice.implementation].insert(trial.choice);
  }
  EXPECT_GT(tried["window"].size(), 1);
  EXPECT_GT(tried["prefix_sum"].size(), 1);

  const auto is_routine = [](const Record& trial) { return trial.choice.implementation == "prefix_sum"; };
  std::vector<Record> trials = records(Record::Kind::trial);
  std::erase_if(trials, std::not_fn(is_routine));
  rewrite_log([&](Record& record) { record.choices = {{trials.back().key.kernel, trials.back().choice}}; });
  ASSERT_THAT(shell("kiln inspect model.onnx --log log.jsonl --json >plan " + shape), ends_with_status(0));
  const nlohmann::json steps = nlohmann::json::parse(std::ifstream(model->folder() / "plan"))["steps"];
  const auto tuned = std::ranges::find_if(steps, [](const nlohmann::json& step) { return step["tuned"] == true; });
  ASSERT_NE(tuned, steps.end());
  EXPECT_EQ((*tuned)["knobs"], nlohmann::json(trials.back().choice.knobs));
}

TEST_F(TuneCommandTest, ShardsTogetherCoverEveryKernelOnce) {
  use({17, "p = MaxPool<kernel_shape=[2,2]>(x)  y = AveragePool<kernel_shape=[2,2]>(p)", pooling().inputs});
  ASSERT_THAT(tune("--shard 1/2"), says("tuning 1 kernel(s)"));
  EXPECT_THAT(compile(), AllOf(HasSubstr("1 of 2 kernels"), says("there is no record", 1)));
  ASSERT_THAT(tune("--shard 2/2"), says("tuning 1 kernel(s)"));
  EXPECT_THAT(compile(), says("2 of 2 kernels"));
  expect_no_trial_twice();
}

TEST_F(TuneCommandTest, SaysWhenTheBudgetAllowsNoTrial) {
  EXPECT_THAT(shell("kiln tune model.onnx --log log.jsonl --budget 0.001s"), says("raise --budget"));
}

TEST_F(TuneCommandTest, RefusesBadOptionsBeforeItStarts) {
  const std::string start = "kiln tune model.onnx --log log.jsonl ";
  for (const std::string options : {"--budget 10d", "--budget 0", "--budget nan", "--timeout -1", "--shard 0/2",
                                    "--shard 3/2", "--shard 1", "--report log.jsonl"})
    EXPECT_THAT(shell(start + options), says("error: " + options.substr(0, options.find(' ')), 2));
  EXPECT_THAT(shell(start + "--report absent/page.html"), says("cannot write", 1));
  EXPECT_THAT(shell("kiln compile model.onnx -o model.kiln --require-tuned"), says("--log", 2));
  EXPECT_THAT(shell("mkfifo pipe && kiln tune model.onnx --log pipe"), says("a pipe", 1));
  EXPECT_FALSE(std::filesystem::exists(log()));
}

TEST_F(TuneCommandTest, TunesForOpenCl) {
  if (runtime::opencl::list_devices().devices.empty()) LACK_TOOL() << "there is no OpenCL device";
  use({17, "y = MaxPool<kernel_shape=[1,2]>(x)", {{"x", test::random_floats({1, 4, 2, 2}, 1)}}});
  ASSERT_THAT(tune("--target opencl"), says("whole model:"));
  for (const Record& trial : records(Record::Kind::trial)) EXPECT_TRUE(has_time(trial.outcome)) << trial.detail;
  EXPECT_THAT(compile("--target opencl"), says("1 of 1 kernels"));
}

}  // namespace
}  // namespace kiln::autotune
