#include <algorithm>
#include <iostream>
#include <iterator>
#include <set>
#include <span>
#include <string>

#include "bench/search/benchmark.h"
#include "driver/tuning/layer_task.h"
#include "driver/tuning/trial_modules.h"
#include "driver/tuning/workshop.h"

namespace kiln::bench {
namespace {

using autotune::Choice;

/// As in a network of MobileNetV2's size.
constexpr uint64_t network_bytes = uint64_t{14} << 20;
constexpr size_t batch = 25;
/// Each schedule keeps its best time of several, taken far apart, because other work on a machine only slows it.
constexpr int passes = 3;

/// The default, and then distinct feasible schedules.
std::vector<Choice> sample(const autotune::Task& task) {
  autotune::Random random(1);
  std::vector<Choice> choices;
  std::set<std::string> seen;
  for (size_t attempt = 0; choices.size() <= schedules_for_kernel; ++attempt) {
    if (attempt > 100 * schedules_for_kernel)
      throw InputError(task.description + " has too few feasible schedules", "make the layer larger");
    const OrRefusal<autotune::Point> result =
        task.examine(attempt == 0 ? task.space.standard() : task.space.sample(random));
    const auto* point = std::get_if<autotune::Point>(&result);
    if (point != nullptr && seen.insert(point->choice.loops).second) choices.push_back(point->choice);
  }
  return choices;
}

std::vector<runner::Experiment> prepare(const Layer& layer, const autotune::Task& task, std::span<const Choice> choices,
                                        const tuning::Workshop& workshop) {
  std::vector<runner::Experiment> experiments;
  runner::Image reference;
  for (size_t first = 0; first < choices.size(); first += batch) {
    const std::span part = choices.subspan(first, std::min(batch, choices.size() - first));
    for (const auto& compiled : tuning::compile_trials(layer, task, part, network_bytes)) {
      if (const auto* refusal = std::get_if<Refusal>(&compiled)) fail_internally(refusal->reason);
      const auto& candidate = std::get<runner::Candidate>(compiled);
      if (!reference) reference = candidate.image;
      runner::Experiment& experiment = experiments.emplace_back(workshop.experiment({candidate}, reference));
      experiment.rounds = 3;
      experiment.seconds = 0;
    }
  }
  return experiments;
}

void collect(const Layer& layer, const autotune::Task& task, tuning::Workshop& workshop) {
  runtime::Stopwatch stopwatch;
  const std::vector<Choice> choices = sample(task);
  const std::vector<runner::Experiment> experiments = prepare(layer, task, choices, workshop);
  const double compiling = stopwatch.lap();
  std::vector<runner::Measurement> best(choices.size());
  for (int pass = 0; pass < passes; ++pass) {
    workshop.pool.measure(experiments, [&](size_t index, const std::vector<runner::Measurement>& measurements) {
      // A failure has no time, so it stays.
      if (pass == 0 || measurements.front().median_ms < best[index].median_ms) best[index] = measurements.front();
      return !autotune::Budget::is_interrupted();
    });
    if (autotune::Budget::is_interrupted()) return;
  }
  for (size_t i = 0; i < choices.size(); ++i) {
    workshop.append(
        {.key = workshop.key(task.key), .description = task.description, .choice = choices[i], .ms = best[i].median_ms},
        best[i]);
  }
  std::cerr << fmt::format("{}: {:.0f} s to compile, {:.0f} s to measure; {} failed\n", task.description, compiling,
                           stopwatch.lap(), std::ranges::count(best, false, &runner::Measurement::has_time));
}

}  // namespace

void collect(const std::vector<Layer>& layers, const std::filesystem::path& log) {
  const autotune::Budget budget(0);
  autotune::RunnerPool pool({}, {});
  for (const Layer& layer : layers) {
    tuning::Workshop workshop(layer.target(), pool, budget, log);
    const autotune::Task task = tuning::make_task(layer);
    if (workshop.records_of(task.key).size() <= schedules_for_kernel && !autotune::Budget::is_interrupted())
      collect(layer, task, workshop);
  }
}

}  // namespace kiln::bench
