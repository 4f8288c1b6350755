#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>
#include <span>
#include <string>

#include "autotune/context.h"
#include "autotune/log/history.h"
#include "autotune/search/task.h"
#include "autotune/trial/trial_modules.h"
#include "bench/search/benchmark.h"
#include "support/samples.h"

namespace kiln::bench {
namespace {

/// As in a network of MobileNetV2's size.
constexpr uint64_t network_bytes = uint64_t{14} << 20;
constexpr size_t batch = 25;
/// A machine's speed drifts, so a time is the median ratio to the default's in the same round, over passes far apart.
constexpr size_t heat = 5;
constexpr int passes = 2;
constexpr int rounds = 4;
static_assert(schedules_for_kernel % heat == 0);

/// The default, and then distinct feasible schedules.
std::vector<Choice> sample(const autotune::Task& task) {
  autotune::Random random(1);
  std::vector<Choice> choices;
  std::set<std::string> seen;
  for (size_t attempt = 0; choices.size() <= schedules_for_kernel; ++attempt) {
    if (attempt > 100 * schedules_for_kernel)
      throw InputError(task.description + " has too few feasible schedules", "make the layer larger");
    const OrRefusal<autotune::Point> result =
        task.examine(attempt == 0 ? task.space.default_choice() : task.space.sample(random));
    const auto* point = std::get_if<autotune::Point>(&result);
    if (point != nullptr && seen.insert(point->loops).second) choices.push_back(point->choice);
  }
  return choices;
}

/// Each has a few schedules, and last the default, with which they take turns.
std::vector<autotune::Experiment> prepare(const Layer& layer, const autotune::Task& task,
                                          std::span<const Choice> choices, const autotune::Context& context) {
  std::vector<autotune::CandidateModule> all;
  for (size_t first = 0; first < choices.size(); first += batch) {
    const std::span part = choices.subspan(first, std::min(batch, choices.size() - first));
    const auto candidates = transformed(
        part, [&](const Choice& each) { return std::get<std::vector<Computation>>(task.computations(each)); });
    for (const auto& compiled : autotune::compile_trials_together(layer, candidates, network_bytes)) {
      if (const auto* refusal = std::get_if<Refusal>(&compiled)) fail_internally(refusal->reason);
      all.push_back(std::get<autotune::CandidateModule>(compiled));
    }
  }
  std::vector<autotune::Experiment> experiments;
  for (auto first = all.begin() + 1; first != all.end(); first += heat) {
    experiments.push_back(context.experiment({first, first + heat}, all.front().image));
    experiments.back().candidates.push_back(all.front());
    experiments.back().rounds = rounds;
    experiments.back().seconds = 0;
  }
  return experiments;
}

void collect(const Layer& layer, const autotune::Task& task, autotune::Context& context) {
  runtime::Stopwatch stopwatch;
  const std::vector<Choice> choices = sample(task);
  const std::vector<autotune::Experiment> experiments = prepare(layer, task, choices, context);
  const double compiling = stopwatch.lap();

  Samples default_ms;
  std::vector<Samples> ratios(choices.size());
  ratios.front().add(1);
  for (int pass = 0; pass < passes; ++pass) {
    context.pool.measure(experiments, [&](size_t index, const std::vector<autotune::Measurement>& measurements) {
      for (const autotune::Measurement& each : measurements)
        ensure(each.has_time(), "a schedule failed: " + each.detail);
      for (size_t round = 0; round < rounds; ++round) {
        const double yardstick = measurements.back().round_ms.at(round);
        default_ms.add(yardstick);
        for (size_t i = 0; i < heat; ++i)
          ratios[1 + index * heat + i].add(measurements[i].round_ms.at(round) / yardstick);
      }
      return !autotune::Budget::is_interrupted();
    });
    if (autotune::Budget::is_interrupted()) return;
  }
  const double scale = default_ms.quantile(0.5);
  for (size_t i = 0; i < choices.size(); ++i) {
    context.append({.key = context.key(task.key),
                    .description = task.description,
                    .choice = choices[i],
                    .ms = scale * ratios[i].quantile(0.5)},
                   {});
  }
  std::cerr << fmt::format("{}: {:.0f} s to compile, {:.0f} s to measure\n", task.description, compiling,
                           stopwatch.lap());
}

}  // namespace

void collect(const std::vector<Layer>& layers, const std::filesystem::path& log) {
  const autotune::Budget budget(0);
  autotune::RunnerPool pool({}, {});
  for (const Layer& layer : layers) {
    autotune::Context context(layer.target(), pool, budget, log);
    const autotune::Task task = autotune::make_task(layer);
    if (autotune::records_of(task, context.own).size() <= schedules_for_kernel && !autotune::Budget::is_interrupted())
      collect(layer, task, context);
  }
}

}  // namespace kiln::bench
