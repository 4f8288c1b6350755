#include "autotune/tuned_kernel.h"

#include <fmt/format.h>

#include <cmath>
#include <iterator>
#include <ranges>

#include "autotune/log/history.h"
#include "autotune/trial/trial_modules.h"

namespace kiln::autotune {
namespace {

constexpr int trial_rounds = 4;
/// A candidate that starts this much slower than the default's latest time is not timed further.
constexpr double hopeless_ratio = 1.4;
constexpr size_t similar_kernels = 4;
constexpr size_t finalists = 4;
constexpr int final_rounds = 11;
constexpr double never = std::numeric_limits<double>::infinity();

}  // namespace

TunedKernel::TunedKernel(Layer layer, Task task, uint64_t network_bytes, Context& context)
    : layer_(std::move(layer)),
      task_(std::move(task)),
      network_bytes_(network_bytes),
      context_(context),
      // Concurrent runs, and a resumed one, should not retrace the same path.
      search_(task_.space, [this](const Choice& choice) { return task_.examine(choice); }, std::random_device()()) {
  resume();
}

void TunedKernel::resume() {
  std::vector<Record> records = records_of(task_, context_.own);
  std::erase_if(records, [](const Record& record) { return !was_run(record.outcome); });
  std::set<Choice> failed;
  for (const Record& record : records) {
    if (!has_time(record.outcome)) failed.insert(record.choice);
  }
  // A failure of the default may have been the machine's, so it is tried again.
  std::erase_if(failed, [&](const Choice& choice) { return choice == task_.space.default_choice(); });
  std::erase_if(records, [&](const Record& record) {
    return record.kind != Record::Kind::trial || (!has_time(record.outcome) && !failed.contains(record.choice));
  });

  const auto ms_of = [&](const Record& record) { return failed.contains(record.choice) ? never : record.ms; };
  const auto is_outdated = [&](const Record& record) {
    const OrRefusal<Point> point = task_.examine_logged(record.choice);
    return !std::holds_alternative<Point>(point) || std::get<Point>(point).loops != record.loops;
  };
  // To examine a long log takes many seconds. If the leaders and the default hold, the rest only steer the search.
  std::vector<Record> sorted = records;
  std::ranges::sort(sorted, {}, ms_of);
  bool are_current = true;
  for (size_t place = 0; place < sorted.size(); ++place) {
    const Record& record = sorted[place];
    const bool matters = place < 2 * finalists || record.choice == task_.space.default_choice();
    are_current = are_current && !task_.space.objection(record.choice) && !(matters && is_outdated(record));
  }
  if (!are_current) {
    // Their times no longer count, but the best of them are the first to be tried. A failure is never tried again.
    outdated_records_ =
        std::erase_if(records, [&](const Record& each) { return !failed.contains(each.choice) && is_outdated(each); });
    for (const Record& leader : sorted | std::views::take(2 * finalists) | std::views::reverse)
      search_.suggest(leader.choice);
  }
  for (const Record& record : records) {
    if (task_.space.objection(record.choice)) continue;
    const OrRefusal<Point> today = failed.contains(record.choice) ? task_.examine_logged(record.choice) : Refusal{};
    if (const auto* point = std::get_if<Point>(&today)) search_.exclude(*point);
    observe({{task_.space.nearest(record.choice), record.features, record.loops}, ms_of(record)});
  }
}

void TunedKernel::observe(const Trial& trial) {
  search_.observe(trial);
  if (trial.point.choice != task_.space.default_choice()) return;
  if (std::isfinite(trial.ms)) {
    baseline_ = {trial.point.choice, trial.ms};
  } else {
    is_finished_ = true;
  }
}

void TunedKernel::search(size_t count, const CostModel& model, std::span<const Improvement> improvements,
                         double deadline) {
  const runtime::Stopwatch stopwatch;
  std::vector<Proposal> proposals;
  if (!baseline_) {
    // The default bypasses the search, which would skip it if other knobs had given the same loops.
    proposals.push_back({std::get<Point>(task_.examine(task_.space.default_choice()))});
    search_.exclude(proposals.front().point);
  } else {
    const std::vector<Choice> changes = changes_for(std::get<Point>(task_.examine(baseline_->choice)), improvements);
    for (const Choice& change : changes | std::views::take(similar_kernels) | std::views::reverse)
      search_.suggest(change);
  }
  std::ranges::move(search_.propose(count - proposals.size(), model), std::back_inserter(proposals));
  is_finished_ = proposals.empty();
  measure(proposals, deadline);
  seconds_ += stopwatch.seconds();
}

void TunedKernel::measure(std::span<const Proposal> proposals, double deadline) {
  if (proposals.empty()) return;
  context_.show(task_.description);
  auto choices = transformed(proposals, [](const Proposal& each) { return each.point.choice; });
  const std::vector<OrRefusal<CandidateModule>> compiled = compile(std::move(choices));

  std::vector<Experiment> experiments;
  std::vector<const Proposal*> subjects;
  for (size_t i = 0; i < proposals.size(); ++i) {
    if (const auto* refusal = std::get_if<Refusal>(&compiled[i])) {
      record(proposals[i], {Outcome::refused, refusal->reason.substr(0, refusal->reason.find('\n'))});
      continue;
    }
    experiments.push_back(trial_of(std::get<CandidateModule>(compiled[i]), proposals[i].point.choice));
    subjects.push_back(&proposals[i]);
  }
  context_.pool.measure(experiments, [&](size_t index, const std::vector<Measurement>& measurements) {
    record(*subjects[index], without_drift(measurements));
    context_.show(task_.description);
    return !is_finished_ && context_.budget.until(deadline) > 0;
  });
}

Experiment TunedKernel::trial_of(const CandidateModule& candidate, const Choice& choice) const {
  Experiment experiment = context_.experiment({candidate}, reference_->image);
  // A CPU's speed drifts by more than good schedules differ, so the default runs alongside as a yardstick. A GPU is
  // steadier, and would have to compile it again.
  if (!task_.target.gpu && choice != task_.space.default_choice()) experiment.candidates.push_back(*reference_);
  experiment.rounds = trial_rounds;
  experiment.seconds = 0;
  experiment.refuses_spills = true;
  if (baseline_) experiment.hopeless_ms = hopeless_ratio * std::max(yardstick_ms_, baseline_->ms);
  return experiment;
}

Measurement TunedKernel::without_drift(const std::vector<Measurement>& measurements) {
  Measurement result = measurements.front();
  if (measurements.size() == 1 || !baseline_ || !result.has_time() || !measurements.back().has_time()) return result;
  yardstick_ms_ = measurements.back().median_ms;
  result.median_ms = baseline_->ms * compare(result, measurements.back()).ratio;
  // If either was cut short, one round is too little to make a leader.
  if (std::ranges::count(measurements, Outcome::hopeless, &Measurement::outcome) > 0)
    result.median_ms = std::max(result.median_ms, baseline_->ms);
  return result;
}

std::vector<OrRefusal<CandidateModule>> TunedKernel::compile(std::vector<Choice> choices) {
  if (reference_) return compile_trials(layer_, task_, choices, network_bytes_);
  const bool is_among_them = choices.front() == task_.space.default_choice();
  if (!is_among_them) choices.insert(choices.begin(), task_.space.default_choice());
  std::vector<OrRefusal<CandidateModule>> compiled = compile_trials(layer_, task_, choices, network_bytes_);
  if (const auto* refusal = std::get_if<Refusal>(&compiled.front())) fail_internally(refusal->reason);
  reference_ = std::get<CandidateModule>(compiled.front());
  if (!is_among_them) compiled.erase(compiled.begin());
  return compiled;
}

Record TunedKernel::blank_record(Record::Kind kind, const Point& point) const {
  return {.kind = kind,
          .key = context_.key(task_.key),
          .description = task_.description,
          .choice = point.choice,
          .loops = point.loops};
}

void TunedKernel::record(const Proposal& proposal, const Measurement& measurement) {
  Record record = blank_record(Record::Kind::trial, proposal.point);
  record.ms = measurement.has_time() ? measurement.median_ms : 0;
  record.features = proposal.point.features;
  history_.push_back({measurement.outcome, record.ms, proposal.predicted});
  observe({proposal.point, measurement.has_time() ? record.ms : never});
  context_.append(std::move(record), measurement);
  winner_.reset();
  if (!measurement.has_time() && measurement.outcome != Outcome::spilled) {
    context_.note(fmt::format("{}: {} with {}: {}", task_.description, name_of(measurement.outcome),
                              describe(proposal.point.choice), measurement.detail));
  }
}

void TunedKernel::imitate(const TunedKernel& other, size_t count) {
  const std::vector<const Trial*> leaders = other.search_.leaders(count);
  for (const Trial* leader : leaders | std::views::reverse) search_.suggest(leader->point.choice);
}

void TunedKernel::time_finalists() {
  std::vector<Choice> choices = {baseline_->choice};
  for (const Trial* leader : search_.leaders(finalists)) {
    if (leader->ms < baseline_->ms) choices.push_back(leader->point.choice);
  }
  if (choices.size() == 1) return;
  std::vector<CandidateModule> candidates;
  for (const auto& compiled : compile(choices)) candidates.push_back(std::get<CandidateModule>(compiled));
  Experiment experiment = context_.experiment(std::move(candidates), reference_->image);
  experiment.rounds = final_rounds;
  experiment.seconds = 0.1;
  const std::vector<Measurement> measurements = context_.pool.measure(experiment);

  winner_ = baseline_;
  if (!measurements.front().has_time()) return;
  for (size_t i = 0; i < choices.size(); ++i) {
    const Comparison comparison = compare(measurements[i], measurements.front());
    Record record = blank_record(Record::Kind::finalist, std::get<Point>(task_.examine(choices[i])));
    if (measurements[i].has_time()) {
      record.default_ms = measurements.front().median_ms;
      record.ms = *record.default_ms * comparison.ratio;
    }
    context_.append(std::move(record), measurements[i]);
    const double ms = baseline_->ms * comparison.ratio;
    if (comparison.wins && ms < winner_->ms) winner_ = {choices[i], ms};
  }
}

std::optional<TunedKernel::Best> TunedKernel::best() const {
  if (!baseline_ || winner_) return winner_;
  const Trial& leader = *search_.leaders(1).front();
  return Best{leader.point.choice, leader.ms};
}

std::optional<double> TunedKernel::seconds_for_trial() const {
  if (history_.empty()) return std::nullopt;
  return seconds_ / static_cast<double>(history_.size());
}

}  // namespace kiln::autotune
