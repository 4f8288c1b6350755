// `kiln log show`, `merge` and `best`.
#include "tools/kiln/commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <unordered_set>
#include <utility>

#include "autotune/log/log.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

using autotune::Key;
using autotune::Log;
using autotune::Outcome;
using autotune::Record;

/// The logs as one, without repeats.
Log read_all(const std::vector<std::filesystem::path>& paths) {
  Log all;
  std::unordered_set<std::string> seen;
  for (const std::filesystem::path& path : paths) {
    Log log = autotune::read_log(path);
    if (const auto note = note_on_torn_lines(log, path)) std::cerr << "note: " << printable(*note) << '\n';
    for (size_t index = 0; index < log.records.size(); ++index) {
      if (!seen.insert(log.texts[index]).second) continue;
      all.records.push_back(std::move(log.records[index]));
      all.texts.push_back(std::move(log.texts[index]));
    }
  }
  return all;
}

void deliver(std::vector<std::string> texts, const LogArguments& arguments, std::ostream& out) {
  if (!arguments.output) {
    for (const std::string& text : texts) out << text << '\n';
    return;
  }
  const std::filesystem::path& path = *arguments.output;
  // Reading it first also refuses a file that is not a log.
  const Log present = std::filesystem::is_regular_file(path) ? autotune::read_log(path) : Log();
  const std::unordered_set<std::string> known(present.texts.begin(), present.texts.end());
  std::erase_if(texts, [&](const std::string& text) { return known.contains(text); });
  autotune::LogWriter writer(path);
  for (const std::string& text : texts) writer.append_text(text);
  std::cerr << fmt::format("added {} record(s) to {}, which had {}\n", texts.size(), printable(path.string()),
                           present.texts.size());
}

/// What a log says about one key.
struct Summary {
  const Record* first = nullptr;
  const Record* best = nullptr;
  int64_t trials = 0;
  std::map<Outcome, int64_t> failures;
};

std::string describe_failures(const Summary& summary) {
  std::vector<std::string> counts;
  counts.reserve(summary.failures.size());
  for (const auto& [outcome, count] : summary.failures) counts.push_back(fmt::format("{} {}", count, name_of(outcome)));
  return counts.empty() ? "-" : joined(counts, ", ");
}

std::string describe_schedule(const Record& record) {
  if (record.kind == Record::Kind::verdict) return fmt::format("decides {} kernel(s)", record.choices.size());
  return autotune::describe(record.choice);
}

void print_table(const std::map<Key, Summary>& summaries, std::ostream& out) {
  using enum Table::Align;
  Table table({{"kernel", left},
               {"trials", right},
               {"failures", left},
               {"best ms", right},
               {"gain", right},
               {"from", left},
               {"schedule", left},
               {"key", left}});
  auto slowest_first = transformed(summaries, [](const auto& entry) { return entry.second; });
  std::ranges::stable_sort(slowest_first, std::greater(),
                           [](const Summary& summary) { return summary.best != nullptr ? summary.best->ms : 0; });
  for (const Summary& summary : slowest_first) {
    const Record* const best = summary.best;
    const bool has_gain = best != nullptr && best->default_ms && best->ms > 0;
    table.add_row({summary.first->description, std::to_string(summary.trials), describe_failures(summary),
                   best != nullptr ? fmt::format("{:.4g}", best->ms) : "-",
                   has_gain ? fmt::format("{:.2f}x", *best->default_ms / best->ms) : "-",
                   best != nullptr ? name_of(best->kind) : "-", best != nullptr ? describe_schedule(*best) : "-",
                   summary.first->key.kernel});
  }
  table.print(out);
}

}  // namespace

void show_logs(const LogArguments& arguments, std::ostream& out) {
  const Log log = read_all(arguments.logs);
  std::map<std::pair<std::string, int>, std::map<Key, Summary>> by_device;
  const auto summary_of = [&](const Key& key) -> Summary& { return by_device[{key.device, key.threads}][key]; };
  for (const Record& record : log.records) {
    Summary& summary = summary_of(record.key);
    if (summary.first == nullptr) summary.first = &record;
    if (record.kind == Record::Kind::trial) ++summary.trials;
    if (!has_time(record.outcome)) ++summary.failures[record.outcome];
  }
  for (const auto& [key, record] : autotune::best_records(log.records)) summary_of(key).best = record;

  for (const auto& [device, summaries] : by_device) {
    out << fmt::format("{}, {} thread(s)\n", printable(device.first), device.second);
    print_table(summaries, out);
    out << '\n';
  }
  out << log.records.size() << " record(s)\n";
}

void merge_logs(const LogArguments& arguments, std::ostream& out) {
  deliver(read_all(arguments.logs).texts, arguments, out);
}

void pick_best_of_logs(const LogArguments& arguments, std::ostream& out) {
  const Log log = read_all(arguments.logs);
  std::vector<std::string> texts;
  for (const auto& [key, record] : autotune::best_records(log.records)) {
    texts.push_back(log.texts[record - log.records.data()]);
  }
  deliver(std::move(texts), arguments, out);
}

}  // namespace kiln::cli
