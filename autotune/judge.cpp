#include "autotune/judge.h"

#include <fmt/format.h>

#include "autotune/log/history.h"
#include "autotune/trial/comparable_part.h"
#include "driver/compile.h"
#include "driver/module_writer.h"

namespace kiln::autotune {

double Judge::seconds_needed(size_t contenders) const {
  // Each module has a profile and two races. A longer budget buys more runs, and so a surer verdict.
  const double runs = std::clamp(context_.budget.seconds() / 4, 35.0, 80.0);
  const auto count = static_cast<double>(contenders);
  const double parts = has_comparable_outputs(timer_.model()) ? 0 : count + 1;
  return (2 * count + parts) * timer_.compile_seconds() + (count + 3 + parts) * timer_.load_seconds() +
         (count + 1) * runs * timer_.untuned_ms() / 1e3;
}

Decisions Judge::decisions_from(const Contender& contender) const {
  Decisions decisions = timer_.base().decisions;
  decisions.layouts = contender.layouts;
  for (const KernelUse& use : contender.uses) {
    if (const auto best = use.kernel->best()) decisions.choices[use.kernel->task().key] = best->choice;
  }
  return decisions;
}

Decisions Judge::untuned_decisions(const KernelUses& searched) const {
  Decisions decisions;
  for (const Layer& layer : layers_of(timer_.model(), context_.target).fixed) {
    const auto use =
        std::ranges::find(searched, layer.key(), [](const KernelUse& each) { return each.kernel->task().key; });
    if (use == searched.end()) {
      decisions.choices[layer.key()] = make_task(layer).space.default_choice();
    } else if (use->kernel->baseline()) {
      decisions.choices[layer.key()] = use->kernel->baseline()->choice;
    }
  }
  return decisions;
}

std::vector<Build> Judge::keep_what_helps(const std::vector<Contender>& contenders, double deadline) {
  auto builds =
      transformed(contenders, [&](const Contender& contender) { return timer_.build(decisions_from(contender)); });
  if (Budget::is_interrupted()) return builds;
  const double rebuilding = static_cast<double>(builds.size()) * timer_.compile_seconds();
  const std::vector<Measurement> profiles =
      timer_.race(timer_.base(), {builds.data(), 1}, {context_.budget.until(deadline - rebuilding) / 4, true});

  // A kernel that the other contenders share is judged with the first.
  std::vector<const TunedKernel*> slower;
  double lost_ms = 0;
  for (const KernelUse& use : contenders.front().uses) {
    const double ms = builds.front().ms_of(use.results, profiles[1]) - timer_.base().ms_of(use.results, profiles[0]);
    if (ms <= 0 || !use.kernel->baseline() || use.kernel->best()->choice == use.kernel->baseline()->choice) continue;
    slower.push_back(use.kernel);
    lost_ms += ms;
  }
  // Less than a fiftieth of the gain is not worth building and loading again.
  if (50 * lost_ms < profiles[0].median_ms - profiles[1].median_ms) return builds;
  for (Build& each : builds) {
    Decisions decisions = each.decisions;
    for (const TunedKernel* kernel : slower) {
      if (decisions.choices.contains(kernel->task().key))
        decisions.choices[kernel->task().key] = kernel->baseline()->choice;
    }
    if (decisions != each.decisions) each = timer_.build(std::move(decisions));
  }
  return builds;
}

Image Judge::build_comparable_part(const Decisions& decisions) const {
  GroupedModel grouped = timer_.model();
  apply_decisions(decisions, grouped, context_.target);
  std::optional<GroupedModel> part = comparable_part(grouped);
  if (!part) return nullptr;
  const Compilation compilation = compile(*std::move(part), {context_.target});
  return std::make_shared<std::vector<std::byte>>(module_bytes(compilation.contents));
}

void Judge::drop_wrong_in_part(std::vector<Build>& builds) {
  const Image reference = builds.empty() ? nullptr : build_comparable_part({});
  if (!reference) return;
  context_.show("checking the layers' results");
  std::erase_if(builds, [&](const Build& each) {
    Experiment check = timer_.experiment({{build_comparable_part(each.decisions)}}, reference);
    check.rounds = 1;
    check.seconds = 0;
    const Measurement measurement = context_.pool.measure(check).front();
    if (!measurement.has_time()) note_dropped(measurement);
    return !measurement.has_time();
  });
}

void Judge::note_dropped(const Measurement& failure) const {
  context_.note(fmt::format("a tuned model was dropped ({}): {}", name_of(failure.outcome), failure.detail));
}

std::optional<Decisions> Judge::earlier_decisions() const {
  const std::optional<LoggedVerdict> latest = latest_verdict(timer_.model(), context_.target, context_.own);
  if (!latest) return std::nullopt;
  const Decisions& logged = latest->decisions;
  Decisions valid{logged.grouping, logged.layouts};
  if (!suits(logged.grouping, timer_.model(), context_.target)) return std::nullopt;
  auto [layers, others] = layers_of(rearranged(timer_.model(), logged, context_.target), context_.target);
  layers.insert(layers.end(), others.begin(), others.end());
  for (const Layer& layer : layers) {
    const auto choice = logged.choices.find(layer.key());
    if (choice == logged.choices.end() || valid.choices.contains(choice->first)) continue;
    const Task task = make_task(layer);
    const OrRefusal<Point> checked = validate_choice(choice->second, task, records_of(task, context_.own));
    if (const auto* point = std::get_if<Point>(&checked)) valid.choices[task.key] = point->choice;
  }
  return valid;
}

std::optional<Verdict> Judge::decide(const std::vector<Contender>& contenders, bool may_change_graph, double deadline) {
  const std::optional<Decisions> earlier = earlier_decisions();
  const bool has_earlier = earlier && (may_change_graph || (earlier->grouping.empty() && earlier->layouts.empty()));
  std::vector<Build> builds = keep_what_helps(contenders, deadline);
  if (has_earlier && std::ranges::count(builds, *earlier, &Build::decisions) == 0)
    builds.push_back(timer_.build(*earlier));
  const Decisions untuned = untuned_decisions(contenders.front().uses);
  std::erase_if(builds, [&](const Build& each) { return each.decisions == untuned; });
  const bool is_comparable = has_comparable_outputs(timer_.model());
  if (!is_comparable) drop_wrong_in_part(builds);
  if (Budget::is_interrupted()) return std::nullopt;
  // A short race has the worker load the modules, for which a GPU's driver takes a time that nobody can foresee.
  std::vector<Measurement> measurements = timer_.race(timer_.untuned(), builds, {.checks = is_comparable});
  double short_race_ms = 0;
  for (const Measurement& each : measurements)
    short_race_ms += 2 * each.median_ms * static_cast<double>(each.round_ms.size());
  const double seconds = context_.budget.until(deadline) - short_race_ms / 1e3;
  if (seconds > short_race_ms / 1e3 && !builds.empty())
    measurements = timer_.race(timer_.untuned(), builds, {.seconds = seconds, .checks = is_comparable});
  if (!measurements.front().has_time()) return std::nullopt;

  const double default_ms = measurements.front().median_ms;
  Verdict best{untuned, default_ms, default_ms};
  size_t leader = 0;
  for (size_t i = 1; i < measurements.size(); ++i) {
    const Comparison with_default = compare(measurements[i], measurements.front());
    if (!measurements[i].has_time()) {
      note_dropped(measurements[i]);
    } else if (compare(measurements[i], measurements[leader]).wins) {
      best = {builds[i - 1].decisions, default_ms, default_ms * with_default.ratio, with_default.noise};
      leader = i;
    } else if (leader == 0) {
      best.noise = std::max(best.noise, with_default.noise);
    }
  }
  log(best);
  return best;
}

void Judge::log(const Verdict& verdict) {
  Record record{.kind = Record::Kind::verdict,
                .key = context_.key(model_key(timer_.model(), context_.target)),
                .description = name_,
                .ms = verdict.ms,
                .default_ms = verdict.default_ms};
  write_decisions(verdict.decisions, timer_.model(), context_.target, record);
  context_.append(std::move(record), {});
}

}  // namespace kiln::autotune
