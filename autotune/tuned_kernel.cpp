#include "autotune/tuned_kernel.h"

#include <map>
#include <utility>

#include "autotune/trial/trial_modules.h"
#include "driver/compile.h"

namespace kiln::autotune {
namespace {

constexpr int trial_rounds = 4;
/// A candidate that starts this much slower than the default's latest time, or on a GPU than the leader, is not timed
/// further.
constexpr double hopeless_ratio = 1.4;
constexpr int final_rounds = 11;

}  // namespace

TunedKernel::TunedKernel(Layer layer, Task task, uint64_t network_bytes, Context& context)
    : TunedTask(std::move(task), context), layer_(std::move(layer)), network_bytes_(network_bytes) {}

void TunedKernel::search(size_t count, const CostModel& model, std::span<const Improvement> improvements,
                         double deadline) {
  const runtime::Stopwatch stopwatch;
  measure(propose(count, model, improvements), deadline);
  seconds_ += stopwatch.seconds();
}

void TunedKernel::measure(std::span<const Proposal> proposals, double deadline) {
  if (proposals.empty()) return;
  context().show(task().description);
  auto choices = transformed(proposals, [](const Proposal& each) { return each.point.choice; });
  const std::vector<OrRefusal<CandidateModule>> compiled = compile(std::move(choices));

  if (task().target.gpu && baseline()) time_yardstick();
  std::vector<PendingTrial> pending;
  for (size_t i = 0; i < proposals.size(); ++i) {
    if (const auto* refusal = std::get_if<Refusal>(&compiled[i])) {
      record(proposals[i], {Outcome::refused, refusal->reason.substr(0, refusal->reason.find('\n'))});
      continue;
    }
    pending.push_back({&proposals[i], trial_of(std::get<CandidateModule>(compiled[i]), proposals[i].point.choice)});
  }
  const bool is_shared = shares_programs() && proposals.size() > 1;
  bool is_program_sound = run_trials(pending, is_shared, deadline);
  while (is_program_sound && !pending.empty() && goes_on(deadline))
    is_program_sound = run_trials(pending, is_shared, deadline);
  for (const PendingTrial& left : pending) {
    if (goes_on(deadline)) measure({left.proposal, 1}, deadline);
  }
}

bool TunedKernel::run_trials(std::vector<PendingTrial>& pending, bool is_program_shared, double deadline) {
  const auto experiments = transformed(pending, [](const PendingTrial& each) { return each.experiment; });
  const auto finish = [&](size_t index, const Measurement& measurement) {
    record(*std::exchange(pending[index].proposal, nullptr), measurement);
    context().show(task().description);
  };
  bool is_program_sound = true;
  std::map<size_t, Measurement> contenders;
  context().pool.measure(experiments, [&](size_t index, const std::vector<Measurement>& measurements) {
    // A driver may have failed over another kernel of the same program.
    const Measurement& own = measurements.front();
    if (is_program_shared && !own.has_time() && own.outcome != Outcome::spilled) {
      is_program_sound = false;
      return false;
    }
    Measurement measurement = without_drift(measurements);
    if (measurements.size() > 1 && baseline() && measurement.has_time() && measurement.median_ms < best()->ms) {
      contenders.emplace(index, std::move(measurement));
      return false;
    }
    finish(index, measurement);
    return goes_on(deadline);
  });
  for (const auto& [index, first] : contenders) {
    const auto time_again = [&] { return without_drift(context().pool.measure(experiments[index])); };
    finish(index, confirm_lead(first, best()->ms, time_again));
  }
  std::erase_if(pending, [](const PendingTrial& each) { return each.proposal == nullptr; });
  return is_program_sound;
}

bool TunedKernel::goes_on(double deadline) const { return !is_finished() && context().budget.until(deadline) > 0; }

/// Much of the time that OpenCL takes to build a trial goes to starting its compiler and to the helper kernels. Several
/// runners would each build all the candidates, and CUDA's are compiled here, side by side.
bool TunedKernel::shares_programs() const {
  return gpu_api(task().target) == abi::Device::opencl && context().pool.size() == 1;
}

Experiment TunedKernel::trial_of(const CandidateModule& candidate, const Choice& choice) const {
  Experiment experiment = context().experiment({candidate}, reference_->image);
  // A CPU's speed drifts by more than good schedules differ, so the default runs alongside as a yardstick. A GPU's
  // is slower to change, and its default may be slow to run, so that is timed once for a batch.
  if (!task().target.gpu && choice != task().space.default_choice()) experiment.candidates.push_back(*reference_);
  experiment.rounds = trial_rounds;
  experiment.seconds = 0;
  experiment.refuses_spills = true;
  if (!baseline()) return experiment;
  // A CPU's bound must spare the yardstick.
  const double lead = task().target.gpu ? best()->ms / baseline()->ms : 1;
  experiment.hopeless_ms = hopeless_ratio * lead * std::max(yardstick_ms_, baseline()->ms);
  return experiment;
}

void TunedKernel::time_yardstick() {
  Experiment experiment = trial_of(*reference_, baseline()->choice);
  experiment.hopeless_ms = 0;
  if (const Measurement own = context().pool.measure(experiment).front(); own.has_time()) yardstick_ms_ = own.median_ms;
}

Measurement TunedKernel::without_drift(const std::vector<Measurement>& measurements) {
  Measurement result = measurements.front();
  if (task().target.gpu && yardstick_ms_ > 0) result.median_ms *= baseline()->ms / yardstick_ms_;
  if (measurements.size() == 1 || !baseline() || !result.has_time() || !measurements.back().has_time()) return result;
  yardstick_ms_ = measurements.back().median_ms;
  result.median_ms = baseline()->ms * compare(result, measurements.back()).ratio;
  // If either was cut short, one round is too little to make a leader.
  if (std::ranges::count(measurements, Outcome::hopeless, &Measurement::outcome) > 0)
    result.median_ms = std::max(result.median_ms, baseline()->ms);
  return result;
}

std::vector<OrRefusal<CandidateModule>> TunedKernel::compile(std::vector<Choice> choices) {
  const Choice by_default = task().space.default_choice();
  const bool adds_reference = !reference_ && choices.front() != by_default;
  if (adds_reference) choices.insert(choices.begin(), by_default);
  const auto build = !task().target.gpu || shares_programs() ? compile_trials_together : compile_trials_apart;
  const auto candidates = transformed(
      choices, [&](const Choice& choice) { return std::get<std::vector<Computation>>(task().computations(choice)); });
  std::vector<OrRefusal<CandidateModule>> compiled = build(layer_, candidates, network_bytes_);
  if (!reference_) {
    // A reference in the candidates' program would fail with them.
    const OrRefusal<CandidateModule> alone = shares_programs() && choices.size() > 1
                                                 ? build(layer_, {candidates.data(), 1}, network_bytes_).front()
                                                 : compiled.front();
    if (const auto* refusal = std::get_if<Refusal>(&alone)) fail_internally(refusal->reason);
    reference_ = std::get<CandidateModule>(alone);
  }
  if (adds_reference) compiled.erase(compiled.begin());
  return compiled;
}

void TunedKernel::time_finalists() {
  std::vector<Choice> choices = finalists();
  if (choices.empty()) return;
  choices.insert(choices.begin(), baseline()->choice);
  std::vector<CandidateModule> candidates;
  for (const auto& compiled : compile(choices)) candidates.push_back(std::get<CandidateModule>(compiled));
  Experiment experiment = context().experiment(std::move(candidates), reference_->image);
  experiment.rounds = final_rounds;
  experiment.seconds = 0.1;
  const std::vector<Measurement> measurements = context().pool.measure(experiment);
  for (size_t i = 0; i < choices.size(); ++i) record_finalist(choices[i], measurements[i], measurements.front());
}

std::optional<double> TunedKernel::seconds_for_trial() const {
  if (history().empty()) return std::nullopt;
  return seconds_ / static_cast<double>(history().size());
}

}  // namespace kiln::autotune
