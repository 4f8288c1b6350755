// `kiln tune`.
#include "tools/kiln/commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <iostream>
#include <map>
#include <system_error>

#include "autotune/tune.h"
#include "driver/problems/problem_string.h"
#include "graph/decisions.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "tools/kiln/tuning_page.h"

namespace kiln::cli {
namespace {

/// So that a slip shows at once, and not when the budget is spent.
void check_files(const TuneArguments& arguments) {
  require_onnx(arguments.model);
  const std::filesystem::path& log = arguments.options.log;
  if (std::error_code ignored; std::filesystem::is_other(log, ignored)) {
    throw InputError(fmt::format("--log: {} is a pipe or a device, and a log must be read back", log.string()),
                     "name a file");
  }
  if (!arguments.report) return;
  const std::filesystem::path report = std::filesystem::absolute(*arguments.report);
  keep_sources(arguments.model, arguments.inputs, "--report", report);
  refuse_to_overwrite("--report", report, log, "the log");
  for (const std::filesystem::path& lesson : arguments.options.lessons)
    refuse_to_overwrite("--report", report, lesson, "a log to learn from");
  if (!std::filesystem::is_directory(report.parent_path()) || std::filesystem::is_directory(report))
    throw InputError(fmt::format("--report: cannot write {}", report.string()), "name a file in a folder that exists");
}

void print_kernels(const autotune::TuningReport& report) {
  using enum Table::Align;
  Table table({{"kernel", left},
               {"uses", right},
               {"trials", right},
               {"default ms", right},
               {"tuned ms", right},
               {"gain", right}});
  for (const autotune::TuningReport::Kernel& kernel : report.kernels) {
    table.add_row({kernel.description, std::to_string(kernel.uses), std::to_string(kernel.trials.size()),
                   fixed(kernel.default_ms, 4), fixed(kernel.tuned_ms, 4),
                   fixed(kernel.default_ms / kernel.tuned_ms, 2) + "x"});
  }
  if (!report.kernels.empty()) table.print(std::cout);
}

void print_trials(const autotune::TuneResult& result) {
  const autotune::TuningReport& report = result.report;
  std::cout << fmt::format("{} trial(s) in {:.1f} s, {:.1f} a second", report.trials, report.seconds,
                           static_cast<double>(report.trials) / report.seconds);
  int64_t unlisted = report.trials;
  for (const autotune::TuningReport::Kernel& kernel : report.kernels) unlisted -= std::ssize(kernel.trials);
  if (unlisted > 0) std::cout << fmt::format("; {} were for sections, and for layouts that were not kept", unlisted);
  std::cout << '\n';
  if (result.end == autotune::SearchEnd::exhausted) std::cout << "stopped early: every schedule has been tried\n";
  if (result.end == autotune::SearchEnd::settled) std::cout << "stopped early: more trials are unlikely to gain 1%\n";
}

void print_verdict(const autotune::Verdict& verdict, const autotune::TuningReport& report) {
  const auto changed = std::ranges::count(report.kernels, false, &autotune::TuningReport::Kernel::is_default);
  const std::string noise = fmt::format("±{:.1f}%", 100 * verdict.noise);
  if (changed == 0 && verdict.decisions.grouping.empty() && verdict.decisions.layouts.empty()) {
    std::cout << fmt::format("whole model: {:.4g} ms; nothing was clearly faster{}, so the defaults stay\n", verdict.ms,
                             verdict.noise > 0 ? " (the noise was " + noise + ")" : "");
    return;
  }
  std::cout << fmt::format(
      "whole model: {:.4g} ms untuned, {:.4g} ms tuned ({:.3f}x {}); {} of {} kernels change schedule, {} part(s) of "
      "the graph are regrouped, and {} layer(s) "
      "change layout\n",
      verdict.default_ms, verdict.ms, verdict.default_ms / verdict.ms, noise, changed, report.kernels.size(),
      verdict.decisions.grouping.size(), verdict.decisions.layouts.size());
}

void print_outcome(const autotune::TuneResult& result, const TuneArguments& arguments) {
  const autotune::TuningReport& report = result.report;
  print_kernels(report);
  print_trials(result);
  if (result.verdict) {
    print_verdict(*result.verdict, report);
  } else if (autotune::Budget::is_interrupted()) {
    std::cout << "interrupted; the log has every trial so far, and the same command goes on from there\n";
  } else if (arguments.options.shard) {
    std::cout << "a shard does not time the whole model; merge the logs, and tune once more without --shard\n";
  } else {
    std::cout << (report.kernels.empty() ? "nothing was tuned\n" : "the whole model could not be timed\n");
  }
}

void tune_one(TuneArguments arguments) {
  const autotune::Budget budget(arguments.budget_seconds);
  check_files(arguments);
  CompileOptions compiling = compile_options(arguments.model);
  arguments.options.inputs = read_onnx_inputs(arguments.model, arguments.inputs, compiling, MissingInputs::synthesize);

  autotune::TuneResult result;
  Type arithmetic = float32;
  {
    autotune::Progress progress(budget.seconds(), std::cerr, autotune::columns_of_standard_error());
    autotune::RunnerPool pool(arguments.runners,
                              {.api = gpu_api(compiling.target),
                               .device = arguments.model.device,
                               .warn = [&](const std::string& line) { progress.note("warning: " + line); }});
    if (!arguments.model.states_threads()) compiling.target.cores = pool.machine().cores;
    const GroupedModel model = read_checked_model(arguments.model, compiling);
    const auto sums_bytes = [](const Node& node) { return node.primitive && node.primitive->accumulator; };
    if (std::ranges::any_of(model.blocks[main_block(model)].graph.nodes, sums_bytes)) arithmetic = int8;
    result = autotune::tune(model, arguments.model.users_path().filename().string(), compiling.target,
                            arguments.options, pool, budget, progress);
  }
  print_outcome(result, arguments);
  if (!arguments.report) return;
  if (!compiling.target.gpu) {
    ModelArgument place{.run = {.threads = result.report.threads}};
    if (!arguments.runners.empty()) place.runner = arguments.runners.front();
    result.report.peak_gflops = roofline_for(place, compiling.target, probe_seconds).peak_gflops(arithmetic);
  }
  write_file(*arguments.report, to_html(result.report));
}

}  // namespace

void tune_command(TuneArguments arguments) {
  if (!problems::is_batch(arguments.model.path)) {
    tune_one(std::move(arguments));
    return;
  }
  if (arguments.report) throw UsageError("--report is for one problem", "leave it out, or tune that problem alone");
  refuse_to_overwrite("--log", arguments.options.log, arguments.model.path, "the file of problems");
  // What one problem leaves of its share goes to the later ones.
  const std::vector<ModelArgument> all = each_problem(arguments.model);
  const double seconds = arguments.budget_seconds;
  const runtime::Stopwatch stopwatch;
  for (size_t done = 0; done < all.size() && !autotune::Budget::is_interrupted(); ++done) {
    if (stopwatch.seconds() >= seconds) {
      std::cout << fmt::format("no time was left for {} problem(s); raise --budget\n", all.size() - done);
      return;
    }
    arguments.model = all[done];
    arguments.budget_seconds = (seconds - stopwatch.seconds()) / static_cast<double>(all.size() - done);
    std::cout << arguments.model.path.string() << '\n' << std::flush;
    tune_one(arguments);
  }
}

double parse_duration(std::string_view option, std::string_view text) {
  static const std::map<std::string_view, double> units = {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}};
  constexpr double most_seconds = 1e9;
  double amount = 0;
  const char* const end = std::from_chars(text.begin(), text.end(), amount).ptr;
  const auto unit = units.find({end, text.end()});
  if (unit == units.end() || !(0 < amount && amount * unit->second < most_seconds))
    throw UsageError(fmt::format("{}: '{}' is not a duration", option, text), "write it as 90s, 10m or 1.5h");
  return amount * unit->second;
}

autotune::TuneOptions::Shard parse_shard(std::string_view text) {
  size_t number = 0;
  size_t count = 0;
  const char* end = std::from_chars(text.begin(), text.end(), number).ptr;
  if (end != text.end() && *end == '/') end = std::from_chars(end + 1, text.end(), count).ptr;
  if (end != text.end() || number < 1 || number > count)
    throw UsageError(fmt::format("--shard: '{}' is not a part", text), "write it as 1/4, 2/4, 3/4 or 4/4");
  return {number - 1, count};
}

}  // namespace kiln::cli
