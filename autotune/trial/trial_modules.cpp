#include "autotune/trial/trial_modules.h"

#include <atomic>
#include <future>
#include <thread>

#include "autotune/trial/trial_plan.h"
#include "driver/compile.h"
#include "driver/module_writer.h"

namespace kiln::autotune {

TrialModules compile_trials_together(const Layer& layer, std::span<const std::vector<Computation>> candidates,
                                     uint64_t network_bytes) try {
  auto [plan, trials] = make_trial_plan(layer, candidates, network_bytes);
  const Compilation compilation = compile_plan(std::move(plan), {layer.target()});
  const auto steps = compilation.contents.steps.begin();
  TrialModules results;
  for (const TrialSteps& trial : trials) {
    runtime::Plan contents = compilation.contents;
    contents.steps.assign(steps + static_cast<ptrdiff_t>(trial.first), steps + static_cast<ptrdiff_t>(trial.end));
    contents.report = {};
    results.emplace_back(
        CandidateModule{std::make_shared<std::vector<std::byte>>(module_bytes(contents)), trial.timed});
  }
  return results;
} catch (const InternalError& error) {
  if (candidates.size() == 1) return {Refusal{error.what()}};
  TrialModules results;
  for (const auto& alone : candidates)
    results.push_back(compile_trials_together(layer, {&alone, 1}, network_bytes).front());
  return results;
}

TrialModules compile_trials_apart(const Layer& layer, std::span<const std::vector<Computation>> candidates,
                                  uint64_t network_bytes) {
  TrialModules results(candidates.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < candidates.size(); i = next++)
      results[i] = compile_trials_together(layer, candidates.subspan(i, 1), network_bytes).front();
  };
  std::vector<std::future<void>> workers(std::max(std::thread::hardware_concurrency(), 1U));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) worker.get();
  return results;
}

}  // namespace kiln::autotune
