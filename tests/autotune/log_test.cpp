#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "autotune/log/log.h"
#include "autotune/log/trial_cache.h"
#include "support/error.h"
#include "support/files.h"
#include "tests/runtime/fixture/temporary_directory.h"
#include "tools/kiln/commands.h"

namespace kiln::autotune {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::ThrowsMessage;

Record trial(int64_t rows, double ms, Outcome outcome = Outcome::ok) {
  return {.key = {"abc", "Z80", 2},
          .target = "host",
          .description = R"(conv é {"kiln_log":)",
          .time = 1000,
          .choice = {"direct", {{"rows", rows}, {"shift", -1}}},
          .loops = "f00",
          .outcome = outcome,
          .ms = ms,
          .features = {0.5F, 1e-7F, 3000}};
}

Record finalist(int64_t rows, double ms, double default_ms) {
  Record record = trial(rows, ms);
  record.kind = Record::Kind::finalist;
  record.default_ms = default_ms;
  return record;
}

Record verdict(int64_t time) {
  return {.kind = Record::Kind::verdict,
          .key = {"model", "Z80", 2},
          .time = time,
          .choices = {{"abc", trial(4, 0).choice}},
          .layouts = {{0, 0, 1}},
          .ms = 9,
          .default_ms = 10};
}

std::string replaced(std::string text, const std::string& old_part, const std::string& new_part) {
  return text.replace(text.find(old_part), old_part.size(), new_part);
}

class Logs : public testing::Test {
 protected:
  [[nodiscard]] Log read(const std::string& text) const {
    std::filesystem::remove(path);  // Some file systems wait for the disk when a file is overwritten.
    std::ofstream(path) << text;
    return read_log(path);
  }

  fixture::TemporaryDirectory directory;
  const std::string path = directory / "board.jsonl";
  const Record first = trial(4, 1.5);
  const Record second = finalist(6, 1.25, 2);
  const std::string one = print_record(first);
  const std::string two = print_record(second);
};

TEST_F(Logs, KeepEveryKindOfRecord) {
  Record crash = trial(5, 0, Outcome::crashed);
  crash.detail = "a line\nand another";
  const std::vector records = {first, second, crash, verdict(5), Record{.kind = Record::Kind::verdict, .time = 1}};
  for (const Record& record : records) LogWriter(path).append(record);
  EXPECT_EQ(read_log(path).records, records);
}

TEST_F(Logs, ReadTheDocumentedFormatHoweverItIsSpelt) {
  EXPECT_THAT(read(R"( {"kind": "trial", "kiln_log": 2, "kernel": "abc", "device": "Z80", "threads": 2.0, )"
                   R"("target": "host", "description": "conv é {\"kiln_log\":", "time": 1e3, "loops": "f00", )"
                   R"("implementation": "direct", "knobs": {"shift": -1, "rows": 4}, "outcome": "ok", "ms": 1.5, )"
                   R"("features": [0.5, 1e-7, 3000], "default_ms": null, "from_the_future": [{}]})")
                  .records,
              ElementsAre(first));
}

TEST_F(Logs, TakeWhateverEditorsAndCatLeaveBetweenRecords) {
  for (const std::string between : {"\n", "\r\n", "\r", "", "\n\n \t\r\n", "\xef\xbb\xbf", "\r\n\xef\xbb\xbf\n"}) {
    const Log log = read("\xef\xbb\xbf" + one + between + two + between);
    EXPECT_THAT(log.records, ElementsAre(first, second));
    EXPECT_THAT(log.torn_lines, IsEmpty());
  }
  EXPECT_THAT(read("").records, IsEmpty());
}

TEST_F(Logs, SurviveARecordTornAnywhere) {
  for (size_t length = 1; length < two.size(); ++length) {
    const std::string torn = one + "\n" + two.substr(0, length);
    SCOPED_TRACE(torn);
    ASSERT_THAT(read(torn).records, ElementsAre(first));
    LogWriter(path).append(second);
    for (const Log& log : {read_log(path), read(torn + two), read(torn + "\xef\xbb\xbf" + two + "\r\n"),
                           read(torn + std::string(9, '\0') + "\r\n" + two)}) {
      ASSERT_THAT(log.records, ElementsAre(first, second));
      ASSERT_THAT(log.torn_lines, ElementsAre(2));
    }
  }
  EXPECT_EQ(note_on_torn_lines(read_log(path), "a.jsonl"), "a.jsonl: skipped the unfinished record on line 2");
}

TEST_F(Logs, NameAnyOtherBadLine) {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"<<<<<<< HEAD", "not valid JSON"},
      {one + ",", "not valid JSON"},
      {one.substr(20), "not valid JSON"},
      {"[" + one + "]", "a JSON list"},
      {R"({"input": ["llvm"], "version": 0.2})", "not a record of a Kiln log"},
      {R"({"kiln_log":3})", "from a newer Kiln: its format is version 3"},
      {replaced(one, R"("ms":1.5)", R"("ms":"1.5")"), "'ms' is not a number"},
      {replaced(one, R"("ms":1.5)", R"("ms":-1)"), "'ms' is not a number"},
      {replaced(one, R"("ms":1.5)", R"("ms":1e999)"), "too large"},
      {replaced(one, R"("ms":1.5,)", ""), "no value for 'ms'"},
      {replaced(one, R"("rows":4)", R"("rows":4.5)"), "'rows' is not a whole number"},
      {replaced(one, R"("threads":2)", R"("threads":4294967298)"), "'threads' is not a count"},
      {replaced(one, R"("ok")", R"("fine")"), "'outcome' is not one of 'ok', "},
      {std::string("\xff\xfe{\0", 4), "UTF-8"}};
  for (const auto& [line, complaint] : faults) {
    const std::string text = one + "\r\n\n" + line;
    EXPECT_THAT([&] { return read(text); },
                ThrowsMessage<InputError>(AllOf(HasSubstr("board.jsonl: line 3: "), HasSubstr(complaint))));
  }
}

TEST_F(Logs, TakeConcurrentWritersEvenIfOneIsKilled) {
  constexpr int writers = 4;
  constexpr int records_each = 50;
  std::vector<pid_t> children;
  for (int writer = 0; writer < writers; ++writer) {
    if (children.emplace_back(fork()) != 0) continue;
    LogWriter log(path);
    Record record = trial(writer, 1);
    record.detail.assign(10'000, 'x');  // More than a page or a stream's buffer.
    for (int count = 0; count < records_each; ++count) log.append(record);
    raise(SIGKILL);
  }
  for (const pid_t child : children) waitpid(child, nullptr, 0);
  const Log log = read_log(path);
  EXPECT_THAT(log.records, SizeIs(writers * records_each));
  EXPECT_THAT(log.torn_lines, IsEmpty());
}

TEST(BestRecords, TrustFinalistsOverTrialsAndNothingThatEverFailed) {
  const auto best = [](const std::vector<Record>& records) { return *best_records(records).at(records[0].key); };
  EXPECT_EQ(best({trial(1, 3), trial(2, 2), trial(3, 1, Outcome::hopeless)}), trial(2, 2));
  EXPECT_EQ(best({trial(1, 1), finalist(2, 2, 3), finalist(3, 4, 8)}), finalist(3, 4, 8));
  EXPECT_EQ(best({finalist(2, 2, 3), finalist(3, 4, 8), finalist(3, 4, 4)}), finalist(2, 2, 3));
  EXPECT_EQ(best({trial(2, 0, Outcome::wrong), trial(1, 3), finalist(2, 2, 3)}), trial(1, 3));
  EXPECT_EQ(best({verdict(7), verdict(9), verdict(8)}), verdict(9));
  Record faster = verdict(9);
  faster.ms = 8;
  EXPECT_EQ(best({faster, verdict(9)}), faster);

  Record elsewhere = trial(1, 0.1);
  elsewhere.key.threads = 8;
  EXPECT_EQ(best({trial(2, 2), elsewhere}), trial(2, 2));
}

TEST_F(Logs, MergingAddsWhatIsMissingAndLosesNothing) {
  const std::string extended = replaced(two, R"("kind")", R"("mine":1,"kind")");
  const std::string other = directory / "other.jsonl";
  write_file(other, one + "\r\n" + extended + "\r\n");
  write_file(path, one);
  std::ostringstream out;
  cli::merge_logs({{other, other}, path}, out);
  cli::merge_logs({{path, other}, path}, out);
  EXPECT_THAT(read_log(path).texts, ElementsAre(one, extended));

  cli::pick_best_of_logs({{path}}, out);
  EXPECT_EQ(out.str(), extended + "\n");

  write_file(path, "my thesis");
  EXPECT_THROW(cli::merge_logs({{other}, path}, out), InputError);
  EXPECT_EQ(std::filesystem::file_size(path), 9);
}

TEST_F(Logs, ShowSummarisesEachKernel) {
  for (const Record& record : {first, trial(9, 0, Outcome::hung), second, verdict(1)}) LogWriter(path).append(record);
  std::ostringstream out;
  cli::show_logs({{path}}, out);
  EXPECT_THAT(out.str(),
              AllOf(HasSubstr("Z80, 2 thread(s)"), HasSubstr("decides 1 kernel(s)"), HasSubstr("4 record(s)"),
                    testing::ContainsRegex("conv .* 2 +1 hung +1.25 +1.60x +finalist +direct rows=6 shift=-1")));
}

Record trial_of(const std::string& kernel, int64_t rows, double ms) {
  Record record = trial(rows, ms);
  record.key.kernel = record.description = kernel;
  return record;
}

TEST_F(Logs, ShowListsTheSlowestKernelFirst) {
  for (const Record& record : {trial_of("alpha", 1, 2), trial_of("beta", 1, 3), trial_of("gamma", 1, 1)})
    LogWriter(path).append(record);
  std::ostringstream out;
  cli::show_logs({{path}}, out);
  EXPECT_THAT(out.str(), testing::ContainsRegex("beta\n *alpha .*alpha\n *gamma "));
}

TEST_F(Logs, CacheGivesOtherKernelsTrialsForTheSameTarget) {
  const runtime::BinaryCache cache(path + ".cache");
  const std::vector<Record> one = {trial_of("one", 1, 2), trial_of("one", 2, 1)};
  const std::vector<Record> two = {trial_of("two", 1, 5), verdict(1)};
  for (const auto& records : {one, one, two}) cache_trials(cache, "host", records);
  EXPECT_THAT(cached_trials(cache, "host", {}), ElementsAre(one[0], one[1], two[0]));
  EXPECT_THAT(cached_trials(cache, "host", one), ElementsAre(two[0]));
  EXPECT_THAT(cached_trials(cache, "rpi5", {}), IsEmpty());
}

TEST_F(Logs, CacheKeepsTheFirstAndFastestTrialsOfTheLatestKernels) {
  const runtime::BinaryCache cache(path + ".cache");
  const auto search = [](int first_kernel) {
    std::vector<Record> records;
    for (int rows = 0; rows < 80; ++rows) {
      for (int kernel = first_kernel; kernel < first_kernel + 60; ++kernel)
        records.push_back(trial_of(std::to_string(kernel), rows, rows == 33 ? 1 : 2));
    }
    return records;
  };
  cache_trials(cache, "host", search(200));
  cache_trials(cache, "host", search(100));
  const std::vector<Record> kept = cached_trials(cache, "host", {});
  EXPECT_THAT(kept, AllOf(SizeIs(4000 / 41 * 41), Contains(trial_of("100", 33, 1)), Contains(trial_of("159", 0, 2)),
                          testing::Not(Contains(trial_of("200", 0, 2)))));
}

}  // namespace
}  // namespace kiln::autotune
