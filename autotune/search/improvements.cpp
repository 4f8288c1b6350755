#include "autotune/search/improvements.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace kiln::autotune {
namespace {

constexpr double least_speedup = 1.05;

Choice difference(Choice choice, const Choice& start) {
  if (choice.implementation != start.implementation) return choice;
  std::erase_if(choice.knobs, [&](const auto& knob) {
    const auto same = start.knobs.find(knob.first);
    return same != start.knobs.end() && same->second == knob.second;
  });
  return choice;
}

/// Features have unlike units, so each adds its relative difference, which is at most 1.
double distance(const Features& first, const Features& second) {
  double sum = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    const double scale = std::abs(first[i]) + std::abs(second[i]);
    if (scale > 0) sum += std::abs(first[i] - second[i]) / scale;
  }
  return sum;
}

}  // namespace

std::vector<Improvement> improvements_in(std::span<const Record> records) {
  struct Trials {
    const Record* first = nullptr;  ///< A search begins with the default.
    const Record* fastest = nullptr;
  };
  std::map<Key, Trials> by_key;
  for (const Record& record : records) {
    if (record.kind != Record::Kind::trial || record.outcome != Outcome::ok || !is_current(record.features)) continue;
    Trials& trials = by_key.try_emplace(record.key, Trials{&record, &record}).first->second;
    if (record.ms < trials.fastest->ms) trials.fastest = &record;
  }
  std::vector<Improvement> improvements;
  for (const auto& [key, trials] : by_key) {
    const Record& first = *trials.first;
    if (first.ms > least_speedup * trials.fastest->ms)
      improvements.push_back({{first.choice, first.features}, trials.fastest->choice});
  }
  return improvements;
}

std::vector<Choice> changes_for(const Point& start, std::span<const Improvement> improvements) {
  std::multimap<double, Choice> by_distance;
  for (const Improvement& each : improvements) {
    if (each.start.choice.implementation != start.choice.implementation) continue;
    for (const Choice& choice : {each.fastest, difference(each.fastest, each.start.choice)})
      by_distance.emplace(distance(each.start.features, start.features), choice);
  }
  return transformed(by_distance, [](auto& entry) { return std::move(entry.second); });
}

}  // namespace kiln::autotune
