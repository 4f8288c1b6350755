#include "tools/kiln/tuning_page.h"

#include <fmt/format.h>

#include "autotune/log/record.h"
#include "support/chart.h"
#include "support/samples.h"
#include "support/text.h"
#include "tools/common/kernel_charts.h"

namespace kiln::cli {
namespace {

using autotune::TuningReport;
using enum Axis::Scale;

Html facts_of(const TuningReport& report) {
  Html facts;
  if (report.default_ms > 0 && report.tuned_ms > 0) {
    facts += fact(significant(report.default_ms) + " ms", "the model, untuned");
    facts += fact(significant(report.tuned_ms) + " ms", "tuned");
    facts += fact(fmt::format("{:.2f}×", report.default_ms / report.tuned_ms),
                  fmt::format("as fast, ±{:.1f}%", 100 * report.noise));
  }
  facts += fact(std::to_string(report.trials), fmt::format("trials, of which {} failed", report.failures));
  facts += fact(
      report.seconds < 120 ? fmt::format("{:.0f} s", report.seconds) : fmt::format("{:.1f} min", report.seconds / 60),
      "for " + counted(std::ssize(report.kernels), "kernel"));
  return element("div", {{"class", "facts"}}, facts);
}

Html search_curve(const TuningReport& report) {
  std::vector<double> seconds = {0, report.seconds};
  std::vector<double> ms;
  std::vector<ChartPoint> points;
  for (const TuningReport::Moment& moment : report.history) {
    seconds.push_back(moment.seconds);
    ms.push_back(moment.ms);
    points.push_back({moment.seconds, moment.ms});
  }
  if (!points.empty()) points.push_back({std::max(report.seconds, points.back().x), points.back().y});
  Chart chart({"seconds of tuning", linear, seconds}, {"ms", linear, ms});
  chart.add_steps(points, "hue0");
  return section("Tuning curve", "The model's time, less what its kernels have gained by themselves.", chart.draw());
}

/// For each trial that has a prediction: the percentage of such trials that scored lower, and its speed as a percentage
/// of the kernel's best. Scores and times mean nothing across kernels, but these do.
std::vector<ChartPoint> predictions_of(const TuningReport::Kernel& kernel) {
  std::vector<TuningReport::Trial> trials = kernel.trials;
  std::erase_if(trials, [](const TuningReport::Trial& trial) { return !has_time(trial.outcome) || trial.ms <= 0; });
  if (trials.empty()) return {};
  const double best_ms = std::ranges::min(trials, {}, &TuningReport::Trial::ms).ms;
  std::erase_if(trials, [](const TuningReport::Trial& trial) { return !trial.predicted; });
  std::ranges::sort(trials, {}, &TuningReport::Trial::predicted);
  std::vector<ChartPoint> points;
  points.reserve(trials.size());
  for (const TuningReport::Trial& trial : trials) {
    // Equal scores share a rank, or the search's progress would pass for the model's skill.
    const auto [first, end] = std::ranges::equal_range(trials, trial.predicted, {}, &TuningReport::Trial::predicted);
    const auto twice_the_rank = static_cast<double>((first - trials.begin()) + (end - trials.begin()));
    const double place = twice_the_rank / static_cast<double>(2 * trials.size());
    points.push_back({100 * place, 100 * best_ms / trial.ms});
  }
  return points;
}

Html predicted_against_measured(const TuningReport& report) {
  constexpr size_t bands = 10;
  const std::vector<double> percentages = {0, 100};
  Chart chart({"predicted rank among the kernel's trials (100 is best)", linear, percentages},
              {"measured speed, % of the kernel's best", linear, percentages});
  std::vector<Samples> speeds(bands);
  for (const TuningReport::Kernel& kernel : report.kernels) {
    for (const ChartPoint point : predictions_of(kernel)) {
      chart.add_dot(point, 1.6, "hue0");
      speeds[static_cast<size_t>(point.x / 100 * bands)].add(point.y);
    }
  }
  std::vector<ChartPoint> medians;
  for (size_t band = 0; band < bands; ++band) {
    const double middle = (static_cast<double>(band) + 0.5) * 100 / bands;
    if (speeds[band].count() > 0) medians.push_back({middle, speeds[band].quantile(0.5)});
  }
  chart.add_line(medians, "hue1");
  return section("Predicted against measured",
                 medians.empty() ? "No trial was predicted, because the cost model had too little to learn from."
                                 : "Each trial was scored before it ran. The line is the median.",
                 chart.draw());
}

Html kernel_curve(const TuningReport::Kernel& kernel) {
  std::vector<double> ms = {kernel.default_ms};
  for (const TuningReport::Trial& trial : kernel.trials)
    ms.push_back(trial.outcome == autotune::Outcome::ok ? trial.ms : 0);
  const std::vector<double> counts = {0, std::max(static_cast<double>(kernel.trials.size()), 7.0)};
  Chart chart({"trials", linear, counts}, {"ms", logarithmic, ms}, Chart::Size::small);
  if (kernel.default_ms > 0) chart.add_line({{0, kernel.default_ms}, {chart.x().most(), kernel.default_ms}}, "guide");

  std::vector<ChartPoint> best;
  double count = 0;
  for (const TuningReport::Trial& trial : kernel.trials) {
    ++count;
    if (trial.outcome == autotune::Outcome::ok) {
      best.push_back({count, best.empty() ? trial.ms : std::min(trial.ms, best.back().y)});
    }
    if (has_time(trial.outcome)) {
      chart.add_dot({count, trial.ms}, 1.6, trial.outcome == autotune::Outcome::ok ? "hue0" : "before");
    } else {
      chart.add_dot({count, chart.y().most()}, 3, "fault", name_of(trial.outcome));
    }
  }
  if (!best.empty()) best.push_back({count, best.back().y});
  chart.add_steps(best, "hue1");
  return element("figure", {}, element("figcaption", {}, kernel.description) + chart.draw());
}

Html kernel_curves(std::vector<TuningReport::Kernel> kernels) {
  std::ranges::stable_sort(kernels, std::greater(), [](const TuningReport::Kernel& kernel) {
    return kernel.tuned_ms * static_cast<double>(kernel.uses);
  });
  Html figures;
  for (const TuningReport::Kernel& kernel : kernels) {
    if (!kernel.trials.empty()) figures += kernel_curve(kernel);
  }
  return section("Each kernel's search",
                 "The line is the best so far, and the dashes are the default. Grey trials were cut short; red ones "
                 "failed.",
                 element("div", {{"class", "many"}}, figures));
}

TimedKernel timed(const TuningReport::Kernel& kernel) {
  const auto uses = static_cast<double>(kernel.uses);
  return {.name = kernel.uses == 1 ? kernel.description : fmt::format("{} (×{})", kernel.description, kernel.uses),
          .nodes = kernel.nodes,
          .implementation = kernel.choice.implementation,
          .knobs = autotune::describe(kernel.choice.knobs),
          .flops = uses * kernel.flops,
          .bytes = uses * kernel.bytes,
          .ms = uses * kernel.tuned_ms,
          .untuned_ms = uses * kernel.default_ms};
}

}  // namespace

std::string to_html(const TuningReport& report) {
  const auto kernels = transformed(report.kernels, timed);
  const Html charts = search_curve(report) + predicted_against_measured(report) +
                      roofline(kernels, report.peak_gflops) + time_per_implementation(kernels);
  return page("Tuning of " + report.model,
              fmt::format("For the target {}, on {}, with {}.", report.target, report.device,
                          counted(report.threads, "thread")),
              facts_of(report) + element("div", {{"class", "pair"}}, charts) + time_per_kernel(kernels) +
                  kernel_curves(report.kernels));
}

}  // namespace kiln::cli
