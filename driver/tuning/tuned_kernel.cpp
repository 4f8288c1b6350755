#include "driver/tuning/tuned_kernel.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <random>
#include <set>
#include <utility>

#include "driver/tuning/trial_modules.h"

namespace kiln::tuning {
namespace {

using autotune::Choice;
using autotune::Proposal;
using autotune::Record;
using autotune::Trial;

constexpr int trial_rounds = 4;
/// A candidate that starts this much slower than the default's latest time is not timed further.
constexpr double hopeless_ratio = 1.4;
constexpr size_t finalists = 4;
constexpr int final_rounds = 11;
constexpr double never = std::numeric_limits<double>::infinity();

bool is_standard(const Choice& choice, const autotune::Space& space) {
  return Choice{choice.implementation, choice.knobs} == space.standard();
}

}  // namespace

TunedKernel::TunedKernel(Layer layer, autotune::Task task, uint64_t network_bytes, Workshop& workshop)
    : layer_(std::move(layer)),
      task_(std::move(task)),
      network_bytes_(network_bytes),
      workshop_(workshop),
      // Concurrent runs, and a resumed one, should not retrace the same path.
      search_(task_.space, [this](const Choice& choice) { return task_.examine(choice); }, std::random_device()()) {
  resume();
}

void TunedKernel::resume() {
  std::vector<Record> records = workshop_.records_of(task_.key);
  // A refusal may have been for want of memory or of a reference, and so is no word on the schedule.
  std::erase_if(records, [](const Record& record) { return record.outcome == runner::Outcome::refused; });
  std::set<Choice> failed;
  for (const Record& record : records) {
    if (!has_time(record.outcome)) failed.insert(record.choice);
  }
  // A failure of the default may have been the machine's, so it is tried again.
  std::erase_if(failed, [&](const Choice& choice) { return is_standard(choice, task_.space); });
  std::erase_if(records, [&](const Record& record) {
    return record.kind != Record::Kind::trial || (!has_time(record.outcome) && !failed.contains(record.choice));
  });

  const auto ms_of = [&](const Record& record) { return failed.contains(record.choice) ? never : record.ms; };
  const auto is_stale = [&](const Record& record) {
    return std::holds_alternative<Refusal>(task_.examine_logged(record.choice));
  };
  // To examine a long log takes many seconds. If the leaders and the default hold, the rest only steer the search.
  std::vector<Record> sorted = records;
  std::ranges::sort(sorted, {}, ms_of);
  bool are_current = true;
  for (size_t place = 0; place < sorted.size(); ++place) {
    const Record& record = sorted[place];
    const bool matters = place < 2 * finalists || is_standard(record.choice, task_.space);
    are_current = are_current && !task_.space.objection(record.choice) && !(matters && is_stale(record));
  }
  if (!are_current) stale_records_ = std::erase_if(records, is_stale);
  for (const Record& record : records) observe({{record.choice, record.features}, ms_of(record)});
}

void TunedKernel::observe(const Trial& trial) {
  search_.observe(trial);
  if (!is_standard(trial.point.choice, task_.space)) return;
  if (std::isfinite(trial.ms)) {
    standard_ = {trial.point.choice, trial.ms};
  } else {
    is_finished_ = true;
  }
}

void TunedKernel::search(size_t count, const autotune::CostModel& model, double deadline) {
  const runtime::Stopwatch stopwatch;
  std::vector<Proposal> proposals;
  if (!standard_) {
    // Not by the search, which may have met the same loops under other knobs.
    proposals.push_back({std::get<autotune::Point>(task_.examine(task_.space.standard()))});
    search_.exclude(proposals.front().point);
  }
  std::ranges::move(search_.propose(count - proposals.size(), model), std::back_inserter(proposals));
  is_finished_ = proposals.empty();
  measure(proposals, deadline);
  seconds_ += stopwatch.seconds();
}

void TunedKernel::measure(std::span<const Proposal> proposals, double deadline) {
  if (proposals.empty()) return;
  workshop_.show(task_.description);
  std::vector<Choice> choices(proposals.size());
  std::ranges::transform(proposals, choices.begin(), [](const Proposal& each) { return each.point.choice; });
  const std::vector<OrRefusal<runner::Candidate>> compiled = compile(std::move(choices));

  std::vector<runner::Experiment> experiments;
  std::vector<const Proposal*> subjects;
  for (size_t i = 0; i < proposals.size(); ++i) {
    if (const auto* refusal = std::get_if<Refusal>(&compiled[i])) {
      record(proposals[i], {runner::Outcome::refused, refusal->reason.substr(0, refusal->reason.find('\n'))});
      continue;
    }
    experiments.push_back(trial_of(std::get<runner::Candidate>(compiled[i]), proposals[i].point.choice));
    subjects.push_back(&proposals[i]);
  }
  workshop_.pool.measure(experiments, [&](size_t index, const std::vector<runner::Measurement>& measurements) {
    record(*subjects[index], without_drift(measurements));
    workshop_.show(task_.description);
    return !is_finished_ && workshop_.budget.until(deadline) > 0;
  });
}

runner::Experiment TunedKernel::trial_of(const runner::Candidate& candidate, const Choice& choice) const {
  runner::Experiment experiment = workshop_.experiment({candidate}, reference_->image);
  // A CPU's speed drifts by more than good schedules differ, so the default runs alongside as a yardstick. A GPU is
  // steadier, and would have to compile it again.
  if (!task_.target.gpu && !is_standard(choice, task_.space)) experiment.candidates.push_back(*reference_);
  experiment.rounds = trial_rounds;
  experiment.seconds = 0;
  if (standard_) experiment.hopeless_ms = hopeless_ratio * std::max(yardstick_ms_, standard_->ms);
  return experiment;
}

runner::Measurement TunedKernel::without_drift(const std::vector<runner::Measurement>& measurements) {
  runner::Measurement result = measurements.front();
  if (measurements.size() == 1 || !standard_ || !result.has_time() || !measurements.back().has_time()) return result;
  yardstick_ms_ = measurements.back().median_ms;
  result.median_ms = standard_->ms * compare(result, measurements.back()).ratio;
  // If either was cut short, one round is too little to make a leader.
  if (std::ranges::count(measurements, runner::Outcome::hopeless, &runner::Measurement::outcome) > 0)
    result.median_ms = std::max(result.median_ms, standard_->ms);
  return result;
}

std::vector<OrRefusal<runner::Candidate>> TunedKernel::compile(std::vector<Choice> choices) {
  if (reference_) return compile_trials(layer_, task_, choices, network_bytes_);
  const bool is_among_them = is_standard(choices.front(), task_.space);
  if (!is_among_them) choices.insert(choices.begin(), task_.space.standard());
  std::vector<OrRefusal<runner::Candidate>> compiled = compile_trials(layer_, task_, choices, network_bytes_);
  if (const auto* refusal = std::get_if<Refusal>(&compiled.front())) fail_internally(refusal->reason);
  reference_ = std::get<runner::Candidate>(compiled.front());
  if (!is_among_them) compiled.erase(compiled.begin());
  return compiled;
}

Record TunedKernel::blank_record(Record::Kind kind, const Choice& choice) const {
  return {.kind = kind, .key = workshop_.key(task_.key), .description = task_.description, .choice = choice};
}

void TunedKernel::record(const Proposal& proposal, const runner::Measurement& measurement) {
  Record record = blank_record(Record::Kind::trial, proposal.point.choice);
  record.ms = measurement.has_time() ? measurement.median_ms : 0;
  record.features = proposal.point.features;
  history_.push_back({measurement.outcome, record.ms, proposal.predicted});
  observe({proposal.point, measurement.has_time() ? record.ms : never});
  workshop_.append(std::move(record), measurement);
  winner_.reset();
  if (!measurement.has_time()) {
    workshop_.note(fmt::format("{}: {} with {}: {}", task_.description, runner::name_of(measurement.outcome),
                               autotune::describe(proposal.point.choice), measurement.detail));
  }
}

void TunedKernel::imitate(const TunedKernel& other, size_t count) {
  for (const Trial* leader : other.search_.leaders(count)) search_.suggest(leader->point.choice);
}

void TunedKernel::time_finalists() {
  std::vector<Choice> choices = {standard_->choice};
  for (const Trial* leader : search_.leaders(finalists)) {
    if (leader->ms < standard_->ms) choices.push_back(leader->point.choice);
  }
  if (choices.size() == 1) return;
  std::vector<runner::Candidate> candidates;
  for (const auto& compiled : compile(choices)) candidates.push_back(std::get<runner::Candidate>(compiled));
  runner::Experiment experiment = workshop_.experiment(std::move(candidates), reference_->image);
  experiment.rounds = final_rounds;
  experiment.seconds = 0.1;
  const std::vector<runner::Measurement> measurements = workshop_.pool.measure(experiment);

  winner_ = standard_;
  if (!measurements.front().has_time()) return;
  for (size_t i = 0; i < choices.size(); ++i) {
    const Comparison comparison = compare(measurements[i], measurements.front());
    Record record = blank_record(Record::Kind::finalist, choices[i]);
    if (measurements[i].has_time()) {
      record.default_ms = measurements.front().median_ms;
      record.ms = *record.default_ms * comparison.ratio;
    }
    workshop_.append(std::move(record), measurements[i]);
    const double ms = standard_->ms * comparison.ratio;
    if (comparison.wins && ms < winner_->ms) winner_ = {choices[i], ms};
  }
}

std::optional<TunedKernel::Best> TunedKernel::best() const {
  if (!standard_ || winner_) return winner_;
  const Trial& leader = *search_.leaders(1).front();
  return Best{leader.point.choice, leader.ms};
}

std::optional<double> TunedKernel::seconds_for_trial() const {
  if (history_.empty()) return std::nullopt;
  return seconds_ / static_cast<double>(history_.size());
}

}  // namespace kiln::tuning
