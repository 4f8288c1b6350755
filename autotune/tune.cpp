#include "autotune/tune.h"

#include <fmt/format.h>

#include <iterator>

#include "autotune/log/trial_cache.h"
#include "autotune/tune_in_place.h"
#include "autotune/tune_layouts.h"
#include "autotune/tune_placement.h"

namespace kiln::autotune {
namespace {

// The most of the budget for each stage that times its candidates in the whole model. They mostly end sooner.
constexpr double placement_share = 0.15;
constexpr double sections_share = 0.15;
constexpr double other_layers_share = 0.1;
// The shares of the rest of the search's time after which layouts start and stop. Their kernels get what is left.
constexpr double layouts_start = 0.55;
constexpr double layouts_end = 0.8;
/// About what layouts gain where they do. While schedules have more left to gain, they keep the time.
constexpr double gain_of_layouts = 0.04;
/// Timing one kernel's finalists takes about as long as this many trials.
constexpr double trials_for_finalists = 5;
// The most of the budget that is kept for each.
constexpr double finalists_share = 0.07;
constexpr double verdict_share = 0.4;

std::vector<Record> read_lessons(const std::vector<std::filesystem::path>& paths) {
  std::vector<Record> records;
  for (const std::filesystem::path& path : paths)
    std::ranges::move(read_log(path).records, std::back_inserter(records));
  return records;
}

/// `kept` has the verdict's choices. Without one, the best trial is shown.
TuningReport::Kernel report_on(const TunedTask& task, const Layer& layer, const Choices* kept) {
  TunedTask::Best shown = kept == nullptr ? *task.best() : *task.baseline();
  if (kept != nullptr && kept->contains(task.task().key)) {
    const Choice& choice = kept->at(task.task().key);
    const auto trial = std::ranges::find(task.trials(), choice, [](const Trial& each) { return each.point.choice; });
    shown = {choice, choice == task.best()->choice || trial == task.trials().end() ? task.best()->ms : trial->ms};
  }
  TuningReport::Kernel report{.description = task.task().description,
                              .default_ms = task.baseline()->ms,
                              .tuned_ms = shown.ms,
                              .choice = shown.choice,
                              .is_default = shown.choice == task.baseline()->choice,
                              .trials = task.history()};
  // Winograd does less arithmetic than the layer's definition, by which it could seem to beat the machine's peak.
  for (const Step& step : layer.steps(shown.choice)) {
    report.flops += static_cast<double>(step.explanation.flops);
    report.bytes += static_cast<double>(step.explanation.bytes);
  }
  return report;
}

class Tuning {
 public:
  Tuning(const GroupedModel& model, const std::string& name, const TuneOptions& options, std::vector<Record> lessons,
         Context& context, Progress& progress)
      : options_(options),
        context_(context),
        progress_(progress),
        timer_(model, options.inputs, context),
        judge_(timer_, name, context),
        tuner_(context, timer_.untuned().bytes, std::move(lessons)),
        report_{.model = name,
                .target = context.target.name,
                .device = context.pool.machine().device(),
                .threads = static_cast<int>(context.target.threads())} {
    context.show = [this](const std::string& activity) { show(activity); };
  }

  TuneResult run() && {
    tune_in_place();
    find_kernels();
    if (!contenders_.front().uses.empty()) {
      search();
      tuner_.time_finalists(all_uses(), context_.budget.seconds() - seconds_to_judge());
    }
    const bool has_times =
        !others_.empty() || !timer_.base().decisions.grouping.empty() ||
        std::ranges::any_of(all_uses(), [](const KernelUse& use) { return use.kernel->best().has_value(); });
    if (!has_times && !all_uses().empty() && context_.trials == 0 && !Budget::is_interrupted())
      context_.note("compiling and timing the whole model left no time for a trial; raise --budget");
    std::optional<Verdict> verdict;
    if (has_times && !options_.shard && !Budget::is_interrupted())
      verdict = judge_.decide(contenders_, options_.tunes_graph, last_deadline());
    report(verdict);
    return {std::move(report_), std::move(verdict), end_};
  }

 private:
  [[nodiscard]] KernelUses uses_with(const Decisions& decisions) {
    return tuner_.uses_of(layers_of(rearranged(timer_.model(), decisions, context_.target), context_.target).fixed);
  }

  /// These come first, since they decide what the kernels are.
  void tune_in_place() {
    if (options_.shard) return;
    const Budget& budget = context_.budget;
    const auto after = [&](double share) { return budget.spent() + share * budget.seconds(); };
    if (options_.tunes_graph) {
      if (context_.target.gpu) tune_placement(timer_, context_, after(placement_share));
      tune_sections(timer_, tuner_, context_, after(sections_share));
    }
    // With open dimensions the other layers are most of the model, and get as much of the budget.
    const Layers layers =
        layers_of(rearranged(timer_.model(), timer_.base().decisions, context_.target), context_.target);
    const Measurement& profile = timer_.base_profile();
    const double others_ms = timer_.base().ms_of(transformed(layers.others, &Layer::result), profile);
    const double fixed_ms = timer_.base().ms_of(transformed(layers.fixed, &Layer::result), profile);
    const double share =
        fixed_ms > 0 ? std::clamp(others_ms / (others_ms + fixed_ms), other_layers_share, 1 - other_layers_share) : 1;
    other_layers_ = layers.others;
    others_ = tune_other_layers(other_layers_, timer_, tuner_, context_,
                                budget.spent() + share * budget.until(budget.seconds() - seconds_to_judge()));
  }

  void find_kernels() {
    const KernelUses all = uses_with(timer_.base().decisions);
    const TuneOptions::Shard shard = options_.shard.value_or(TuneOptions::Shard());
    KernelUses& own = contenders_.front().uses;
    size_t resumed = 0;
    for (size_t i = shard.index; i < all.size(); i += shard.count)
      resumed += own.emplace_back(all[i]).kernel->trials().size();
    if (all.empty()) return;

    context_.note(fmt::format("tuning {} kernel(s) on '{}' with {} thread(s); the log has {} trial(s) of them",
                              own.size(), report_.device, report_.threads, resumed));
    if (tuner_.outdated_records() > 0)
      context_.note(fmt::format("{} record(s) are for kernels that have changed; the best are timed again",
                                tuner_.outdated_records()));
  }

  void search() {
    const double start = context_.budget.spent();
    const auto reserve = [&] {
      const auto has_finalists = [](const KernelUse& use) { return !use.kernel->finalists().empty(); };
      const auto kernels = static_cast<double>(std::ranges::count_if(all_uses(), has_finalists));
      const double finalists = trials_for_finalists * kernels * tuner_.seconds_for_trial();
      const double available = std::max(context_.budget.seconds() - start - seconds_to_judge(), 0.0);
      return std::min(finalists, finalists_share * available) + seconds_to_judge();
    };
    if (options_.tunes_graph && !options_.shard) {
      const auto after = [&](double share) { return start + share * (context_.budget.seconds() - reserve() - start); };
      tuner_.search(contenders_.front().uses, after(layouts_start));
      if (Budget::is_interrupted()) return;
      if (share_left_to_gain(contenders_.front().uses) < gain_of_layouts) search_layouts(after(layouts_end));
    }
    end_ = tuner_.search(all_uses(), context_.budget.seconds(), reserve);
  }

  void search_layouts(double deadline) {
    Decisions decisions = timer_.base().decisions;
    const GroupedModel model = rearranged(timer_.model(), decisions, context_.target);
    decisions.layouts = tune_layouts(model.blocks[main_block(model)], context_.target, tuner_, deadline);
    if (!decisions.layouts.empty()) contenders_.push_back({decisions.layouts, uses_with(decisions)});
  }

  [[nodiscard]] double seconds_to_judge() const {
    if (options_.shard) return 0;
    const double seconds = context_.budget.seconds();
    // However cheap it is, a few percent of the budget buy a surer verdict.
    return std::clamp(judge_.seconds_needed(contenders_.size()), 0.02 * seconds, verdict_share * seconds);
  }

  /// A search that ends early leaves more time than is of any use.
  [[nodiscard]] double last_deadline() const {
    const Budget& budget = context_.budget;
    if (end_ == SearchEnd::deadline && !all_uses().empty()) return budget.seconds();
    return std::min(budget.seconds(), budget.spent() + 1 + judge_.seconds_needed(contenders_.size()));
  }

  [[nodiscard]] KernelUses all_uses() const {
    KernelUses all;
    for (const Contender& contender : contenders_) {
      std::ranges::copy_if(contender.uses, std::back_inserter(all), [&](const KernelUse& use) {
        return std::ranges::count(all, use.kernel, &KernelUse::kernel) == 0;
      });
    }
    return all;
  }

  void show(const std::string& activity) {
    const double seconds = context_.budget.spent();
    // Kernels alone may take longer than in the model, and then seem to gain more than there is.
    double alone_ms = 0;
    for (const KernelUse& use : contenders_.front().uses)
      alone_ms += use.kernel->baseline() ? use.count() * use.kernel->baseline()->ms : 0;
    const double share = gain_of(contenders_.front().uses) / std::max(alone_ms, timer_.base_ms());
    const double ms = timer_.base_ms() * (1 - share);
    if (report_.history.empty() || report_.history.back().ms != ms) report_.history.push_back({seconds, ms});
    progress_.update({seconds, context_.trials, timer_.untuned_ms(), ms, activity});
  }

  void report(const std::optional<Verdict>& verdict) {
    report_.seconds = context_.budget.spent();
    report_.trials = context_.trials;
    report_.failures = context_.failures;
    if (verdict) {
      report_.default_ms = verdict->default_ms;
      report_.tuned_ms = verdict->ms;
      report_.noise = verdict->noise;
    }
    const auto add = [&](const TunedTask& task, const Layer& layer, size_t uses,
                         const std::vector<std::string>& nodes) {
      TuningReport::Kernel& kernel =
          report_.kernels.emplace_back(report_on(task, layer, verdict ? &verdict->decisions.choices : nullptr));
      kernel.uses = static_cast<int64_t>(uses);
      kernel.nodes = nodes;
    };
    for (const KernelUse& use : verdict ? uses_with(verdict->decisions) : contenders_.front().uses) {
      if (use.kernel->baseline()) add(*use.kernel, use.kernel->layer(), use.results.size(), use.nodes);
    }
    for (const Part& part : others_)
      add(*part.task, *std::ranges::find(other_layers_, part.results.front(), &Layer::result), part.uses, part.nodes);
    const auto is_untimed = [](const KernelUse& use) { return !use.kernel->baseline(); };
    if (const auto missed = std::ranges::count_if(contenders_.front().uses, is_untimed); missed > 0)
      context_.note(fmt::format("{} kernel(s) were never timed; run again to go on", missed));
  }

  const TuneOptions& options_;
  Context& context_;
  Progress& progress_;
  ModelTimer timer_;
  Judge judge_;
  KernelTuner tuner_;
  std::vector<Layer> other_layers_;
  std::vector<Part> others_;              ///< Those of them that were searched.
  std::vector<Contender> contenders_{1};  ///< The first has the default layouts.
  TuningReport report_;
  SearchEnd end_ = SearchEnd::deadline;
};

}  // namespace

TuneResult tune(const GroupedModel& grouped, const std::string& name, const Target& target, const TuneOptions& options,
                RunnerPool& pool, const Budget& budget, Progress& progress) {
  std::vector<Record> lessons = read_lessons(options.lessons);
  Context context(target, pool, budget, options.log);
  // A GPU's driver compiles a candidate while it loads.
  context.timeout_seconds = options.timeout_seconds.value_or(target.gpu ? 30 : 10);
  if (grouped.blocks.front().storage.numerics.precision != Precision::fp32) context.tolerance = 3e-2;
  context.note = [&](const std::string& line) { progress.note(line); };
  if (const auto torn = note_on_torn_lines(context.log, options.log)) progress.note(*torn);

  const auto cache = runtime::BinaryCache::from_environment();
  std::vector<Record> known = lessons;
  known.insert(known.end(), context.log.records.begin(), context.log.records.end());
  std::vector<Record> cached = cached_trials(cache, target.name, known);
  if (!cached.empty())
    progress.note(fmt::format("the search also learns from {} trial(s) in the cache folder", cached.size()));
  std::ranges::move(cached, std::back_inserter(lessons));
  TuneResult result = Tuning(grouped, name, options, std::move(lessons), context, progress).run();
  cache_trials(cache, target.name, context.log.records);
  return result;
}

}  // namespace kiln::autotune
