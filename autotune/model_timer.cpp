#include "autotune/model_timer.h"

#include <fmt/format.h>

#include "driver/compile.h"
#include "driver/module_writer.h"

namespace kiln::autotune {
namespace {

constexpr int least_rounds = 7;
/// In a round of a profile: one to warm the caches, one that is timed whole and one that is timed by steps.
constexpr int runs_in_turn = 3;
/// Rounding errors add up from layer to layer.
constexpr double tolerance_factor = 5;

}  // namespace

double Build::ms_of(std::span<const Tensor> results, const Measurement& profile) const {
  double ms = 0;
  if (!profile.has_time()) return ms;
  for (const Tensor& result : results) {
    for (auto [entry, end] = steps_by_result.equal_range(result); entry != end; ++entry)
      ms += profile.step_ms[entry->second] / static_cast<double>(steps[entry->second].results);
  }
  return ms;
}

ModelTimer::ModelTimer(const GroupedModel& model, std::vector<GivenTensor> inputs, Context& context)
    : model_(model), context_(context) {
  runtime::Stopwatch stopwatch;
  untuned_ = build({});
  compile_seconds_ = stopwatch.lap();
  const runtime::Mapping image = runtime::read_image(untuned_.image->data(), untuned_.image->size());
  inputs_ = match_inputs(runtime::read_plan(image).inputs, std::move(inputs), MissingInputs::synthesize);
  const Measurement first = race(untuned_, {}, {.profiles = true}).front();
  if (!first.has_time()) {
    throw InputError(fmt::format("the untuned model does not run on '{}' ({}): {}", context.pool.machine().device(),
                                 name_of(first.outcome), first.detail),
                     "check that --target suits the device, give --input if made-up values will not do, or raise "
                     "--timeout");
  }
  base_ = untuned_;
  base_profile_ = first;
  base_ms_ = untuned_ms_ = first.median_ms;
  load_seconds_ = std::max(stopwatch.seconds() - 2 * least_rounds * untuned_ms_ / 1e3, 0.0);
}

void ModelTimer::improve_base(Build build, const Measurement& profile, const Measurement& of_base) {
  base_ = std::move(build);
  base_profile_ = profile;
  base_ms_ *= compare(profile, of_base).ratio;
}

Build ModelTimer::build(Decisions decisions) const {
  const Compilation compilation = compile(model_, {context_.target}, decisions);
  const runtime::Plan& contents = compilation.contents;
  Build made{std::move(decisions), std::make_shared<std::vector<std::byte>>(module_bytes(contents))};
  made.bytes = made.image->size() + contents.arena_bytes + contents.gpu.arena_bytes;
  for (size_t step = 0; step < contents.steps.size(); ++step) {
    const Explanation& explanation = compilation.explanations[step];
    for (const Tensor& result : explanation.results) made.steps_by_result.emplace(result, step);
    made.steps.push_back({explanation.results.size(), contents.steps[step].is_gpu_launch(),
                          contents.steps[step].is_transfer(), explanation.bytes});
  }
  return made;
}

double ModelTimer::seconds_for_profile() const {
  return compile_seconds_ + load_seconds_ + 2 * least_rounds * runs_in_turn * untuned_ms_ / 1e3;
}

std::vector<Measurement> ModelTimer::race(const Build& first, std::span<const Build> others,
                                          const Race& options) const {
  context_.show("timing the whole model");
  std::vector<CandidateModule> candidates = {{first.image}};
  for (const Build& each : others) candidates.push_back({each.image});
  Experiment timing = experiment(std::move(candidates), options.checks && !others.empty() ? first.image : nullptr);
  timing.inputs = inputs_;
  timing.rounds = least_rounds;
  timing.seconds = options.seconds;
  timing.profile = options.profiles;
  return context_.pool.measure(timing);
}

Experiment ModelTimer::experiment(std::vector<CandidateModule> candidates, Image reference) const {
  Experiment result = context_.experiment(std::move(candidates), std::move(reference));
  result.tolerance *= tolerance_factor;
  // A GPU's driver compiles every kernel while the module loads.
  result.timeout_seconds *= 20;
  return result;
}

}  // namespace kiln::autotune
