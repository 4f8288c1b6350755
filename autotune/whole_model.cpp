#include "autotune/whole_model.h"

#include <fmt/format.h>

#include "autotune/log/history.h"
#include "autotune/trial/comparable_part.h"
#include "driver/compile.h"
#include "driver/module_writer.h"

namespace kiln::autotune {
namespace {

constexpr int least_rounds = 7;
constexpr int wanted_rounds = 40;
/// Rounding errors add up from layer to layer.
constexpr double tolerance_factor = 5;

Decisions decisions_from(const Contender& contender, bool is_tuned) {
  Decisions decisions{contender.layouts};
  for (const KernelUse& use : contender.uses) {
    const auto best = is_tuned ? use.kernel->best() : use.kernel->baseline();
    if (best) decisions.choices[use.kernel->task().key] = best->choice;
  }
  return decisions;
}

double ms_in_place(const KernelUse& use, const std::vector<std::vector<Origin>>& step_origins,
                   const Measurement& measurement) {
  double ms = 0;
  for (size_t step = 0; step < std::min(step_origins.size(), measurement.step_ms.size()); ++step) {
    if (std::ranges::count(use.layers, step_origins[step]) > 0) ms += measurement.step_ms[step];
  }
  return ms;
}

}  // namespace

WholeModel::WholeModel(const GroupedModel& grouped, std::string name, std::vector<GivenTensor> inputs, Context& context)
    : grouped_(grouped), name_(std::move(name)), key_(model_key(grouped, context.target)), context_(context) {
  runtime::Stopwatch stopwatch;
  baseline_ = build({});
  compile_seconds_ = stopwatch.lap();
  const runtime::Mapping image = runtime::read_image(baseline_.image->data(), baseline_.image->size());
  inputs_ = match_inputs(runtime::read_plan(image).inputs, std::move(inputs), MissingInputs::synthesize);
  first_ = race({}, 0, true).front();
  if (!first_.has_time()) {
    throw InputError(fmt::format("the untuned model does not run on '{}' ({}): {}", context.pool.machine().device(),
                                 name_of(first_.outcome), first_.detail),
                     "check that --target suits the device, give --input if made-up values will not do, or raise "
                     "--timeout");
  }
  const double running = 2 * least_rounds * default_ms() / 1e3;
  load_seconds_ = std::max(stopwatch.seconds() - running, 0.0);
}

double WholeModel::seconds_to_judge(size_t contenders) const {
  const auto count = static_cast<double>(contenders);
  const double parts = has_comparable_outputs(grouped_) ? 0 : count + 1;
  return (2 * count + parts) * compile_seconds_ + (count + 3 + parts) * load_seconds_ +
         (count + 1) * 2 * wanted_rounds * default_ms() / 1e3;
}

WholeModel::Build WholeModel::build(Decisions decisions) const {
  const Compilation compilation = compile(grouped_, {context_.target}, decisions);
  const runtime::Plan& contents = compilation.contents;
  const Image image = std::make_shared<std::vector<std::byte>>(module_bytes(contents));
  return {std::move(decisions), image, compilation.step_origins,
          image->size() + contents.arena_bytes + contents.gpu.arena_bytes};
}

std::vector<Measurement> WholeModel::race(const std::vector<Build>& builds, double seconds, bool profile) {
  context_.show("timing the whole model");
  std::vector<CandidateModule> candidates = {{baseline_.image}};
  for (const Build& each : builds) candidates.push_back({each.image});
  const bool checks = !builds.empty() && has_comparable_outputs(grouped_);
  Experiment timing = experiment(std::move(candidates), checks ? baseline_.image : nullptr);
  timing.inputs = inputs_;
  timing.rounds = least_rounds;
  timing.seconds = seconds;
  timing.profile = profile;
  return context_.pool.measure(timing);
}

Experiment WholeModel::experiment(std::vector<CandidateModule> candidates, Image reference) const {
  Experiment result = context_.experiment(std::move(candidates), std::move(reference));
  result.tolerance *= tolerance_factor;
  // A GPU's driver compiles every kernel while the module loads.
  result.timeout_seconds *= 20;
  return result;
}

std::vector<WholeModel::Build> WholeModel::keep_what_helps(const std::vector<Contender>& contenders, double deadline) {
  auto builds =
      transformed(contenders, [&](const Contender& contender) { return build(decisions_from(contender, true)); });
  if (Budget::is_interrupted()) return builds;
  const double seconds = context_.budget.until(deadline - static_cast<double>(builds.size()) * compile_seconds_) / 4;
  const std::vector<Measurement> measurements = race({builds.front()}, seconds, true);

  // A kernel that the other contenders share is judged with the first.
  for (Build& each : builds) {
    Decisions decisions = each.decisions;
    for (const KernelUse& use : contenders.front().uses) {
      const auto choice = decisions.choices.find(use.kernel->task().key);
      if (choice != decisions.choices.end() && ms_in_place(use, builds.front().step_origins, measurements[1]) >
                                                   ms_in_place(use, baseline_.step_origins, measurements[0]))
        choice->second = use.kernel->baseline()->choice;
    }
    if (decisions != each.decisions) each = build(std::move(decisions));
  }
  return builds;
}

Image WholeModel::build_comparable_part(const Decisions& decisions) const {
  GroupedModel grouped = grouped_;
  apply_decisions(decisions, grouped, context_.target);
  std::optional<GroupedModel> part = comparable_part(grouped);
  if (!part) return nullptr;
  const Compilation compilation = compile(*std::move(part), {context_.target});
  return std::make_shared<std::vector<std::byte>>(module_bytes(compilation.contents));
}

void WholeModel::drop_wrong_in_part(std::vector<Build>& builds) {
  const Image reference = builds.empty() ? nullptr : build_comparable_part({});
  if (!reference) return;
  context_.show("checking the layers' results");
  std::erase_if(builds, [&](const Build& each) {
    Experiment check = experiment({{build_comparable_part(each.decisions)}}, reference);
    check.rounds = 1;
    check.seconds = 0;
    const Measurement measurement = context_.pool.measure(check).front();
    if (!measurement.has_time()) note_dropped(measurement);
    return !measurement.has_time();
  });
}

void WholeModel::note_dropped(const Measurement& failure) const {
  context_.note(fmt::format("a tuned model was dropped ({}): {}", name_of(failure.outcome), failure.detail));
}

std::optional<Decisions> WholeModel::earlier_decisions() const {
  const std::optional<LoggedVerdict> latest = latest_verdict(grouped_, context_.target, context_.own);
  if (!latest) return std::nullopt;
  const Decisions& logged = latest->decisions;
  Decisions valid{logged.layouts};
  for (const Layer& layer : layers_with(logged.layouts, grouped_, context_.target).fixed) {
    const auto choice = logged.choices.find(layer.key());
    if (choice == logged.choices.end() || valid.choices.contains(choice->first)) continue;
    const Task task = make_task(layer);
    const OrRefusal<Point> checked = validate_choice(choice->second, task, records_of(task, context_.own));
    if (const auto* point = std::get_if<Point>(&checked)) valid.choices[task.key] = point->choice;
  }
  return valid;
}

std::optional<Verdict> WholeModel::judge(const std::vector<Contender>& contenders, bool may_change_layouts,
                                         double deadline) {
  const std::optional<Decisions> earlier = earlier_decisions();
  const bool has_earlier = earlier && (may_change_layouts || earlier->layouts.empty());
  std::vector<Build> builds = keep_what_helps(contenders, deadline);
  if (has_earlier && std::ranges::count(builds, *earlier, &Build::decisions) == 0) builds.push_back(build(*earlier));
  const Decisions untuned = decisions_from(contenders.front(), false);
  std::erase_if(builds, [&](const Build& each) { return each.decisions == untuned; });
  if (!has_comparable_outputs(grouped_)) drop_wrong_in_part(builds);
  if (Budget::is_interrupted()) return std::nullopt;
  const double loading = static_cast<double>(builds.size() + 1) * load_seconds_;
  const std::vector<Measurement> measurements = race(builds, context_.budget.until(deadline - loading), false);
  if (!measurements.front().has_time()) return std::nullopt;

  const double default_ms = measurements.front().median_ms;
  Verdict best{untuned, default_ms, default_ms};
  size_t leader = 0;
  for (size_t i = 1; i < measurements.size(); ++i) {
    const Comparison with_default = compare(measurements[i], measurements.front());
    if (!measurements[i].has_time()) {
      note_dropped(measurements[i]);
    } else if (compare(measurements[i], measurements[leader]).wins) {
      // The log keeps what the schedules alone achieve, to show what the layouts add.
      if (best.decisions.layouts.empty() && !builds[i - 1].decisions.layouts.empty()) log(best);
      best = {builds[i - 1].decisions, default_ms, default_ms * with_default.ratio, with_default.noise};
      leader = i;
    } else if (leader == 0) {
      best.noise = std::max(best.noise, with_default.noise);
    }
  }
  log(best);
  return best;
}

void WholeModel::log(const Verdict& verdict) {
  Record record{.kind = Record::Kind::verdict,
                .key = context_.key(key_),
                .description = name_,
                .ms = verdict.ms,
                .default_ms = verdict.default_ms};
  write_decisions(verdict.decisions, grouped_, record);
  context_.append(std::move(record), {});
}

}  // namespace kiln::autotune
