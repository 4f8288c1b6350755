#include "autotune/log/trial_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <sstream>
#include <utility>

namespace kiln::autotune {
namespace {

/// Leaves half of the cost model's examples to the search at hand.
constexpr size_t most_trials = 4000;
constexpr size_t trials_for_kernel = 40;

std::string entry_for(const std::string& target) { return fmt::format("trials of log {} for {}", log_version, target); }

void erase_keys_of(std::span<const Record> others, std::vector<Record>& records) {
  std::set<Key> keys;
  for (const Record& other : others) keys.insert(other.key);
  std::erase_if(records, [&](const Record& record) { return keys.contains(record.key); });
}

/// A kernel's first trial, its fastest, and others at even intervals.
std::vector<Record> sample_of(const std::vector<Record>& trials) {
  const auto fastest = std::ranges::min_element(
      trials, {}, [](const Record& trial) { return std::pair(trial.outcome != Outcome::ok, trial.ms); });
  const size_t step = (trials.size() + trials_for_kernel - 1) / trials_for_kernel;
  std::vector<Record> sample;
  for (size_t i = 0; i < trials.size(); ++i) {
    if (i % step == 0 || &trials[i] == &*fastest) sample.push_back(trials[i]);
  }
  return sample;
}

}  // namespace

std::vector<Record> cached_trials(const runtime::BinaryCache& cache, const std::string& target,
                                  std::span<const Record> known) {
  const std::vector<std::byte> bytes = cache.find(entry_for(target)).value_or(std::vector<std::byte>());
  std::istringstream lines(std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  std::vector<Record> trials;
  for (std::string line; std::getline(lines, line);) trials.push_back(parse_record(line).value());
  erase_keys_of(known, trials);
  return trials;
}

void cache_trials(const runtime::BinaryCache& cache, const std::string& target, std::span<const Record> records) {
  std::map<Key, std::vector<Record>> by_key;
  for (const Record& record : records) {
    if (record.kind == Record::Kind::trial && record.target == target && record.version == log_version)
      by_key[record.key].push_back(record);
  }
  std::vector<Record> trials = cached_trials(cache, target, records);
  for (const auto& [key, own] : by_key) std::ranges::move(sample_of(own), std::back_inserter(trials));
  // Whole kernels go, since the trials of one count against its first.
  if (trials.size() > most_trials) erase_keys_of(std::span(trials).first(trials.size() - most_trials), trials);

  std::string text;
  for (const Record& trial : trials) text += print_record(trial) + '\n';
  const auto bytes = std::as_bytes(std::span(text));
  if (!bytes.empty()) cache.store(entry_for(target), {bytes.begin(), bytes.end()});
}

}  // namespace kiln::autotune
