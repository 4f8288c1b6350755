#include "autotune/context.h"

#include <cmath>
#include <iterator>

#include "support/samples.h"

namespace kiln::autotune {

Context::Context(Target for_target, RunnerPool& runners, const Budget& time, const std::filesystem::path& path)
    : target(std::move(for_target)), pool(runners), budget(time), writer(path), log(read_log(path)) {
  std::ranges::copy_if(log.records, std::back_inserter(own),
                       [&](const Record& each) { return each.key == key(each.key.kernel); });
}

Key Context::key(const std::string& kernel) const {
  return {kernel, pool.machine().device(), static_cast<int>(target.threads())};
}

Experiment Context::experiment(std::vector<CandidateModule> candidates, Image reference) const {
  return {.candidates = std::move(candidates),
          .reference = std::move(reference),
          .tolerance = tolerance,
          .threads = static_cast<int>(target.threads()),
          .timeout_seconds = timeout_seconds};
}

void Context::append(Record record, const Measurement& measurement) {
  record.target = target.name;
  record.core = target.named_core();
  record.outcome = measurement.outcome;
  record.detail = measurement.detail;
  writer.append(record);
  if (record.kind == Record::Kind::trial) {
    ++trials;
    if (!measurement.has_time()) ++failures;
  }
  own.push_back(record);
  log.records.push_back(std::move(record));
}

Comparison compare(const Measurement& candidate, const Measurement& baseline) {
  const size_t rounds = std::min(candidate.round_ms.size(), baseline.round_ms.size());
  if (!candidate.has_time() || !baseline.has_time() || rounds == 0) return {};
  Samples ratios;
  double lead = 0;
  for (size_t round = 0; round < rounds; ++round) {
    ratios.add(candidate.round_ms[round] / baseline.round_ms[round]);
    lead += candidate.round_ms[round] < baseline.round_ms[round] ? 1 : -1;
  }
  // A sign test: between equals, the lead's standard deviation is the root of the rounds.
  const double deviation = std::sqrt(static_cast<double>(rounds));
  // So the true median lies within this share of the rounds from their middle, 19 times in 20.
  const double reach = std::min(0.98 / deviation, 0.5);
  const double ratio = ratios.quantile(0.5);
  const double noise = (ratios.quantile(0.5 + reach) - ratios.quantile(0.5 - reach)) / (2 * ratio);
  return {ratio, noise, lead >= deviation};
}

Measurement confirm_lead(Measurement first, double leader_ms, const std::function<Measurement()>& time_again) {
  Measurement slowest = std::move(first);
  for (int repeat = 0; repeat < 2 && slowest.has_time() && slowest.median_ms < leader_ms; ++repeat) {
    Measurement again = time_again();
    if (!again.has_time() || again.median_ms > slowest.median_ms) slowest = std::move(again);
  }
  return slowest;
}

}  // namespace kiln::autotune
