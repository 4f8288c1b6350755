#include "autotune/log/log.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <ctime>
#include <tuple>

#include "runtime/error.h"
#include "support/files.h"
#include "support/text.h"

namespace kiln::autotune {
namespace {

using namespace std::string_view_literals;

/// `cat` leaves byte order marks between records, and a power cut may leave zeros.
constexpr std::string_view padding = " \t\r\0\xef\xbb\xbf"sv;

/// A line holds several records if `cat` met a file whose last line was torn or had no end. A record's opening cannot
/// occur within another, because a string would escape its quotes.
void read_line(std::string_view line, size_t number, Log& log) {
  while (!line.empty()) {
    const std::string_view part = line.substr(0, line.find(record_opening, 1));
    line.remove_prefix(part.size());
    const std::string_view text = trimmed(part, padding);
    if (text.empty()) continue;
    if (std::optional<Record> record = parse_record(text)) {
      log.records.push_back(std::move(*record));
      log.texts.emplace_back(text);
    } else if (log.torn_lines.empty() || log.torn_lines.back() != number) {
      log.torn_lines.push_back(number);
    }
  }
}

InputError unwritable(const std::filesystem::path& path) {
  return {fmt::format("{}: cannot append to the log: {}", path.string(), runtime::describe_errno(errno)),
          "check its directory, its permissions and the space on its disk"};
}

/// Where the file system has no locks, `O_APPEND` and a single write are the only protection.
class Lock {
 public:
  explicit Lock(const runtime::Descriptor& file) : file_(file.number()) {
    while (flock(file_, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { flock(file_, LOCK_UN); }

 private:
  int file_;
};

bool ends_within_line(const runtime::Descriptor& file) {
  struct stat status = {};
  char last = 0;
  return fstat(file.number(), &status) == 0 && status.st_size > 0 &&
         pread(file.number(), &last, 1, status.st_size - 1) == 1 && last != '\n';
}

bool disqualifies(Outcome outcome) {
  using enum Outcome;
  return outcome == wrong || outcome == crashed || outcome == hung;
}

/// Higher is better.
std::pair<Record::Kind, double> merit(const Record& record) {
  const bool has_gain = record.kind == Record::Kind::finalist && record.default_ms && record.ms > 0;
  return {record.kind, has_gain ? *record.default_ms / record.ms : -record.ms};
}

/// One search may log two verdicts within a second, the faster last, and a merge may swap them.
bool supersedes(const Record& record, const Record& held) {
  if (record.time != held.time) return record.time > held.time;
  return record.kind != Record::Kind::verdict || record.ms <= held.ms;
}

}  // namespace

Log read_log(const std::filesystem::path& path) {
  const std::vector<std::byte> bytes = read_file(path);
  std::string_view rest(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  Log log;
  for (size_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    try {
      read_line(line, number, log);
    } catch (const InputError& error) {
      throw error.within(fmt::format("{}: line {}", path.string(), number));
    }
  }
  return log;
}

std::optional<std::string> note_on_torn_lines(const Log& log, const std::filesystem::path& path) {
  constexpr size_t most_named = 10;
  const std::vector<size_t>& lines = log.torn_lines;
  if (lines.empty()) return std::nullopt;
  return fmt::format("{}: skipped the unfinished {} {}{}", path.string(),
                     lines.size() == 1 ? "record on line" : "records on lines",
                     fmt::join(std::span(lines).first(std::min(lines.size(), most_named)), ", "),
                     lines.size() > most_named ? ", ..." : "");
}

LogWriter::LogWriter(std::filesystem::path path)
    : path_(std::move(path)), file_(open(path_.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666)) {
  if (!file_.is_open()) throw unwritable(path_);
}

void LogWriter::append(Record record) {
  if (record.time == 0) record.time = std::time(nullptr);
  append_text(print_record(record));
}

void LogWriter::append_text(std::string_view text) {
  const Lock lock(file_);
  const std::string line = fmt::format("{}{}\n", ends_within_line(file_) ? "\n" : "", text);
  if (!file_.write_all(reinterpret_cast<const std::byte*>(line.data()), line.size())) throw unwritable(path_);
}

std::map<Key, const Record*> best_records(std::span<const Record> records) {
  // A later word on one choice, or on one model, replaces an earlier one of the same kind.
  std::map<std::tuple<Key, Choice, Record::Kind>, const Record*> latest;
  std::set<std::pair<Key, Choice>> disqualified;
  for (const Record& record : records) {
    if (disqualifies(record.outcome) && record.kind != Record::Kind::verdict) {
      disqualified.emplace(record.key, record.choice);
    }
    if (record.outcome != Outcome::ok) continue;
    const Record*& held = latest[{record.key, record.choice, record.kind}];
    if (held == nullptr || supersedes(record, *held)) held = &record;
  }
  std::map<Key, const Record*> best;
  for (const auto& [subject, record] : latest) {
    if (disqualified.contains({record->key, record->choice})) continue;
    const Record*& held = best[record->key];
    if (held == nullptr || merit(*record) > merit(*held)) held = record;
  }
  return best;
}

}  // namespace kiln::autotune
