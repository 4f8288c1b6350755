#include "driver/tuning/tune.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "driver/tuning/layer_task.h"
#include "driver/tuning/tune_layouts.h"

namespace kiln::tuning {
namespace {

// The shares of the search's time after which the graph tuner starts and stops. Its choices get the rest.
constexpr double layouts_start = 0.55;
constexpr double layouts_end = 0.8;
/// Timing one kernel's finalists takes about as long as this many trials.
constexpr double trials_for_finalists = 5;
/// Of the budget, for the finalists and for the whole model.
constexpr double largest_reserve = 0.2;

std::vector<autotune::Record> read_lessons(const std::vector<std::filesystem::path>& paths) {
  std::vector<autotune::Record> records;
  for (const std::filesystem::path& path : paths)
    std::ranges::move(autotune::read_log(path).records, std::back_inserter(records));
  return records;
}

autotune::TuningReport::Kernel report_on(const KernelUse& use, const std::optional<Verdict>& verdict) {
  const TunedKernel& kernel = *use.kernel;
  autotune::TuningReport::Kernel report{.description = kernel.task().description,
                                        .uses = std::ssize(use.layers),
                                        .default_ms = kernel.standard()->ms,
                                        .trials = kernel.history()};
  for (const std::vector<Origin>& origins : use.layers) {
    if (!origins.empty()) report.nodes.push_back(origins.front().name);
  }

  TunedKernel::Best kept = *kernel.best();
  if (verdict && verdict->plan.choices.contains(kernel.task().key)) {
    const autotune::Choice& choice = verdict->plan.choices.at(kernel.task().key);
    const auto is_kept = [&](const autotune::Trial& trial) { return trial.point.choice == choice; };
    const auto trial = std::ranges::find_if(kernel.trials(), is_kept);
    if (choice != kept.choice && trial != kernel.trials().end()) kept = {choice, trial->ms};
  }
  // Winograd does less arithmetic than the layer's definition, by which it could seem to beat the machine's peak.
  for (const Step& step : kernel.layer().steps(schedule_of(kept.choice))) {
    report.flops += static_cast<double>(step.explanation.flops);
    report.bytes += static_cast<double>(step.explanation.bytes);
  }
  report.tuned_ms = kept.ms;
  report.schedule = autotune::describe(kept.choice);
  return report;
}

class Tuning {
 public:
  Tuning(const FusedModel& fused, const std::string& name, const TuneOptions& options,
         std::vector<autotune::Record> lessons, Workshop& workshop, autotune::Progress& progress)
      : fused_(fused),
        options_(options),
        workshop_(workshop),
        progress_(progress),
        whole_(fused, name, options.inputs, workshop),
        tuner_(workshop, whole_.bytes(), std::move(lessons)),
        report_{.model = name,
                .target = workshop.target.name,
                .device = workshop.pool.machine().device(),
                .threads = static_cast<int>(workshop.target.threads),
                .peak_gflops = whole_.peak_gflops()} {
    workshop.show = [this](const std::string& activity) { show(activity); };
    find_kernels();
  }

  TuneResult run() && {
    std::optional<Verdict> verdict;
    if (!contenders_.front().uses.empty()) {
      search();
      tuner_.time_finalists(all_uses(), workshop_.budget.seconds() - seconds_to_judge());
      const bool has_times =
          std::ranges::any_of(all_uses(), [](const KernelUse& use) { return use.kernel->best().has_value(); });
      if (!has_times && tuner_.trials() == 0 && !autotune::Budget::is_interrupted())
        workshop_.note("compiling and timing the whole model left no time for a trial; raise --budget");
      if (has_times && !options_.shard && !autotune::Budget::is_interrupted())
        verdict = whole_.judge(contenders_, options_.tunes_layouts, last_deadline());
    }
    report(verdict);
    return {std::move(report_), tuner_.trials(), std::move(verdict)};
  }

 private:
  void find_kernels() {
    const Layers layers = layers_with({}, fused_, workshop_.target);
    const KernelUses all = tuner_.uses_of(layers.fixed);
    const TuneOptions::Shard shard = options_.shard.value_or(TuneOptions::Shard());
    KernelUses& own = contenders_.emplace_back().uses;
    size_t resumed = 0;
    for (size_t i = shard.index; i < all.size(); i += shard.count)
      resumed += own.emplace_back(all[i]).kernel->trials().size();

    workshop_.note(fmt::format("tuning {} kernel(s) on '{}' with {} thread(s); the log has {} trial(s) of them",
                               own.size(), report_.device, report_.threads, resumed));
    if (layers.varying > 0)
      workshop_.note(fmt::format("{} layer(s) with run-time sizes keep their default schedules", layers.varying));
    if (tuner_.stale_records() > 0)
      workshop_.note(fmt::format("{} stale record(s) are not trusted", tuner_.stale_records()));
  }

  void search() {
    const double start = workshop_.budget.spent();
    const auto reserve = [&] {
      const double finalists =
          trials_for_finalists * static_cast<double>(all_uses().size()) * tuner_.seconds_for_trial();
      const double available = std::max(workshop_.budget.seconds() - start - seconds_to_judge(), 0.0);
      return std::min(finalists, largest_reserve * available) + seconds_to_judge();
    };
    if (changes_layouts()) {
      const auto after = [&](double share) { return start + share * (workshop_.budget.seconds() - reserve() - start); };
      tuner_.search(contenders_.front().uses, after(layouts_start));
      if (autotune::Budget::is_interrupted()) return;
      const std::vector<LayoutChoice> layouts =
          tune_layouts(fused_.pieces[main_piece(fused_)], workshop_.target, tuner_, after(layouts_end));
      if (!layouts.empty())
        contenders_.push_back({layouts, tuner_.uses_of(layers_with(layouts, fused_, workshop_.target).fixed)});
    }
    tuner_.search(all_uses(), workshop_.budget.seconds(), reserve);
  }

  [[nodiscard]] bool changes_layouts() const { return options_.tunes_layouts && !options_.shard; }

  [[nodiscard]] double seconds_to_judge() const {
    if (options_.shard) return 0;
    const double seconds = workshop_.budget.seconds();
    // However cheap it is, a few percent of the budget buy a surer verdict.
    return std::clamp(whole_.seconds_to_judge(contenders_.size()), 0.02 * seconds, 2 * largest_reserve * seconds);
  }

  /// A search that has tried everything leaves more time than is of any use.
  [[nodiscard]] double last_deadline() const {
    const autotune::Budget& budget = workshop_.budget;
    if (!std::ranges::all_of(all_uses(), &TunedKernel::is_finished, &KernelUse::kernel)) return budget.seconds();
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
    const double seconds = workshop_.budget.spent();
    // Kernels alone may take longer than in the model, and then seem to gain more than there is.
    double alone_ms = 0;
    for (const KernelUse& use : contenders_.front().uses)
      alone_ms += use.kernel->standard() ? use.count() * use.kernel->standard()->ms : 0;
    const double share = gain_of(contenders_.front().uses) / std::max(alone_ms, whole_.default_ms());
    const double ms = whole_.default_ms() * (1 - share);
    if (report_.history.empty() || report_.history.back().ms != ms) report_.history.push_back({seconds, ms});
    progress_.update({seconds, static_cast<int64_t>(tuner_.trials()), whole_.default_ms(), ms, activity});
  }

  void report(const std::optional<Verdict>& verdict) {
    report_.seconds = workshop_.budget.spent();
    KernelUses uses = contenders_.front().uses;
    if (verdict) {
      report_.default_ms = verdict->default_ms;
      report_.tuned_ms = verdict->ms;
      if (!verdict->plan.layouts.empty())
        uses = tuner_.uses_of(layers_with(verdict->plan.layouts, fused_, workshop_.target).fixed);
    }
    for (const KernelUse& use : uses) {
      if (use.kernel->standard()) report_.kernels.push_back(report_on(use, verdict));
    }
    if (const size_t missed = uses.size() - report_.kernels.size(); missed > 0)
      workshop_.note(fmt::format("{} kernel(s) were never timed; run again to go on", missed));
  }

  const FusedModel& fused_;
  const TuneOptions& options_;
  Workshop& workshop_;
  autotune::Progress& progress_;
  WholeModel whole_;
  KernelTuner tuner_;
  std::vector<Contender> contenders_;  ///< The first has the default layouts.
  autotune::TuningReport report_;
};

}  // namespace

TuneResult tune(const FusedModel& fused, const std::string& name, const Target& target, const TuneOptions& options,
                autotune::RunnerPool& pool, const autotune::Budget& budget, autotune::Progress& progress) {
  std::vector<autotune::Record> lessons = read_lessons(options.lessons);
  Workshop workshop(target, pool, budget, options.log);
  // A GPU's driver compiles a candidate while it loads.
  workshop.timeout_seconds = options.timeout_seconds.value_or(target.gpu ? 30 : 10);
  workshop.note = [&](const std::string& line) { progress.note(line); };
  if (const auto torn = autotune::note_on_torn_lines(workshop.log, options.log)) progress.note(*torn);
  return Tuning(fused, name, options, std::move(lessons), workshop, progress).run();
}

}  // namespace kiln::tuning
