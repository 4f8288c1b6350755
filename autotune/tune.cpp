#include "autotune/tune.h"

#include <fmt/format.h>

#include <iterator>

#include "autotune/log/trial_cache.h"
#include "autotune/tune_layouts.h"

namespace kiln::autotune {
namespace {

// The shares of the search's time after which the graph tuner starts and stops. Its choices get the rest.
constexpr double layouts_start = 0.55;
constexpr double layouts_end = 0.8;
/// Timing one kernel's finalists takes about as long as this many trials.
constexpr double trials_for_finalists = 5;
/// Of the budget, for the finalists and for the whole model.
constexpr double largest_reserve = 0.2;

std::vector<Record> read_lessons(const std::vector<std::filesystem::path>& paths) {
  std::vector<Record> records;
  for (const std::filesystem::path& path : paths)
    std::ranges::move(read_log(path).records, std::back_inserter(records));
  return records;
}

TuningReport::Kernel report_on(const KernelUse& use, const std::optional<Verdict>& verdict) {
  const TunedKernel& kernel = *use.kernel;
  TuningReport::Kernel report{.description = kernel.task().description,
                              .uses = std::ssize(use.layers),
                              .default_ms = kernel.baseline()->ms,
                              .trials = kernel.history()};
  for (const std::vector<Origin>& origins : use.layers) {
    if (!origins.empty()) report.nodes.push_back(origins.front().name);
  }

  TunedKernel::Best kept = *kernel.best();
  if (verdict && verdict->decisions.choices.contains(kernel.task().key)) {
    const Choice& choice = verdict->decisions.choices.at(kernel.task().key);
    const auto is_kept = [&](const Trial& trial) { return trial.point.choice == choice; };
    const auto trial = std::ranges::find_if(kernel.trials(), is_kept);
    if (choice != kept.choice && trial != kernel.trials().end()) kept = {choice, trial->ms};
  }
  // Winograd does less arithmetic than the layer's definition, by which it could seem to beat the machine's peak.
  for (const Step& step : kernel.layer().steps(kept.choice)) {
    report.flops += static_cast<double>(step.explanation.flops);
    report.bytes += static_cast<double>(step.explanation.bytes);
  }
  report.tuned_ms = kept.ms;
  report.choice = kept.choice;
  report.is_default = kept.choice == kernel.baseline()->choice;
  return report;
}

class Tuning {
 public:
  Tuning(const GroupedModel& grouped, const std::string& name, const TuneOptions& options, std::vector<Record> lessons,
         Context& context, Progress& progress)
      : grouped_(grouped),
        options_(options),
        context_(context),
        progress_(progress),
        whole_(grouped, name, options.inputs, context),
        tuner_(context, whole_.bytes(), std::move(lessons)),
        report_{.model = name,
                .target = context.target.name,
                .device = context.pool.machine().device(),
                .threads = static_cast<int>(context.target.threads())} {
    context.show = [this](const std::string& activity) { show(activity); };
    find_kernels();
  }

  TuneResult run() && {
    std::optional<Verdict> verdict;
    if (!contenders_.front().uses.empty()) {
      search();
      tuner_.time_finalists(all_uses(), context_.budget.seconds() - seconds_to_judge());
      const bool has_times =
          std::ranges::any_of(all_uses(), [](const KernelUse& use) { return use.kernel->best().has_value(); });
      if (!has_times && tuner_.trials() == 0 && !Budget::is_interrupted())
        context_.note("compiling and timing the whole model left no time for a trial; raise --budget");
      if (has_times && !options_.shard && !Budget::is_interrupted())
        verdict = whole_.judge(contenders_, options_.tunes_layouts, last_deadline());
    }
    report(verdict);
    return {std::move(report_), std::move(verdict), end_};
  }

 private:
  void find_kernels() {
    const Layers layers = layers_with({}, grouped_, context_.target);
    const KernelUses all = tuner_.uses_of(layers.fixed);
    const TuneOptions::Shard shard = options_.shard.value_or(TuneOptions::Shard());
    KernelUses& own = contenders_.emplace_back().uses;
    size_t resumed = 0;
    for (size_t i = shard.index; i < all.size(); i += shard.count)
      resumed += own.emplace_back(all[i]).kernel->trials().size();

    context_.note(fmt::format("tuning {} kernel(s) on '{}' with {} thread(s); the log has {} trial(s) of them",
                              own.size(), report_.device, report_.threads, resumed));
    if (layers.varying > 0)
      context_.note(fmt::format("{} layer(s) with run-time sizes keep their default schedules", layers.varying));
    if (tuner_.outdated_records() > 0)
      context_.note(fmt::format("{} record(s) are for kernels that have changed; the best are timed again",
                                tuner_.outdated_records()));
  }

  void search() {
    const double start = context_.budget.spent();
    const auto reserve = [&] {
      const double finalists =
          trials_for_finalists * static_cast<double>(all_uses().size()) * tuner_.seconds_for_trial();
      const double available = std::max(context_.budget.seconds() - start - seconds_to_judge(), 0.0);
      return std::min(finalists, largest_reserve * available) + seconds_to_judge();
    };
    if (changes_layouts()) {
      const auto after = [&](double share) { return start + share * (context_.budget.seconds() - reserve() - start); };
      tuner_.search(contenders_.front().uses, after(layouts_start));
      if (Budget::is_interrupted()) return;
      const std::vector<LayoutChoice> layouts =
          tune_layouts(grouped_.blocks[main_block(grouped_)], context_.target, tuner_, after(layouts_end));
      if (!layouts.empty())
        contenders_.push_back({layouts, tuner_.uses_of(layers_with(layouts, grouped_, context_.target).fixed)});
    }
    end_ = tuner_.search(all_uses(), context_.budget.seconds(), reserve);
  }

  [[nodiscard]] bool changes_layouts() const { return options_.tunes_layouts && !options_.shard; }

  [[nodiscard]] double seconds_to_judge() const {
    if (options_.shard) return 0;
    const double seconds = context_.budget.seconds();
    // However cheap it is, a few percent of the budget buy a surer verdict.
    return std::clamp(whole_.seconds_to_judge(contenders_.size()), 0.02 * seconds, 2 * largest_reserve * seconds);
  }

  /// A search that ends early leaves more time than is of any use.
  [[nodiscard]] double last_deadline() const {
    const Budget& budget = context_.budget;
    if (end_ == SearchEnd::deadline) return budget.seconds();
    return std::min(budget.seconds(), budget.spent() + 1 + whole_.seconds_to_judge(contenders_.size()));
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
    const double share = gain_of(contenders_.front().uses) / std::max(alone_ms, whole_.default_ms());
    const double ms = whole_.default_ms() * (1 - share);
    if (report_.history.empty() || report_.history.back().ms != ms) report_.history.push_back({seconds, ms});
    progress_.update({seconds, static_cast<int64_t>(tuner_.trials()), whole_.default_ms(), ms, activity});
  }

  void report(const std::optional<Verdict>& verdict) {
    report_.seconds = context_.budget.spent();
    report_.trials = static_cast<int64_t>(tuner_.trials());
    report_.failures = static_cast<int64_t>(tuner_.failures());
    KernelUses uses = contenders_.front().uses;
    if (verdict) {
      report_.default_ms = verdict->default_ms;
      report_.tuned_ms = verdict->ms;
      report_.noise = verdict->noise;
      if (!verdict->decisions.layouts.empty())
        uses = tuner_.uses_of(layers_with(verdict->decisions.layouts, grouped_, context_.target).fixed);
    }
    for (const KernelUse& use : uses) {
      if (use.kernel->baseline()) report_.kernels.push_back(report_on(use, verdict));
    }
    if (const size_t missed = uses.size() - report_.kernels.size(); missed > 0)
      context_.note(fmt::format("{} kernel(s) were never timed; run again to go on", missed));
  }

  const GroupedModel& grouped_;
  const TuneOptions& options_;
  Context& context_;
  Progress& progress_;
  WholeModel whole_;
  KernelTuner tuner_;
  std::vector<Contender> contenders_;  ///< The first has the default layouts.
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
  std::vector<Record> cached = cached_trials(cache, target.name, context.log.records);
  if (!cached.empty())
    progress.note(fmt::format("the search also learns from {} trial(s) in the cache folder", cached.size()));
  std::ranges::move(cached, std::back_inserter(lessons));
  TuneResult result = Tuning(grouped, name, options, std::move(lessons), context, progress).run();
  cache_trials(cache, target.name, context.log.records);
  return result;
}

}  // namespace kiln::autotune
