#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "driver/cli/problem_commands.h"
#include "driver/inputs/conversion.h"
#include "driver/module_writer.h"
#include "driver/problems/efficiency.h"
#include "runner/files.h"
#include "runner/text.h"

namespace kiln::cli {
namespace {

using Json = nlohmann::ordered_json;

/// A probe is steady, and a problem has several.
constexpr double most_probe_seconds = 0.1;

struct Timing {
  runner::BenchResult result;
  double kernel_ms = 0;
};

Timing time_kernels(Runnable& model, std::vector<runner::GivenTensor> given, runner::BenchOptions options) {
  const runtime::Plan& plan = model.plan();
  const bool has_gpu = plan.gpu.device != abi::Device::cpu;
  const bool shows_profile = options.profile;
  options.report.clear();
  options.profile |= has_gpu;
  Timing timing{model.time(match_inputs(plan.inputs, std::move(given), runner::MissingInputs::synthesize), options)};
  timing.kernel_ms = has_gpu ? 0 : timing.result.median_ms;
  for (size_t step = 0; has_gpu && timing.result.profile && step < plan.steps.size(); ++step)
    timing.kernel_ms += plan.steps[step].kind == abi::StepKind::launch ? timing.result.profile->step_ms[step] : 0;
  if (!shows_profile) timing.result.profile.reset();
  return timing;
}

std::optional<double> given_beta(const ModelArgument& problem, const std::vector<runner::GivenTensor>& inputs) {
  std::map<std::string, Array> values = compile_options(problem).import.constants;
  if (const auto input = std::ranges::find(inputs, "beta", &runner::GivenTensor::name); input != inputs.end())
    values["beta"] = to_array(input->tensor);
  return values["beta"].size() == 1 ? std::optional(values["beta"].reals()[0]) : std::nullopt;
}

/// For the device and the threads that `result` was taken on.
problems::Roofline make_roofline(const Arguments& arguments, const ModelArgument& problem,
                                 const runner::BenchResult& result) {
  Target target = compile_options(problem).target;
  target.threads = result.threads;
  if (!result.gpu) target.gpu.reset();
  const runner::BenchOptions options{.seconds = std::min(arguments.bench.seconds, most_probe_seconds),
                                     .profile = result.gpu.has_value()};
  const auto timer = [=](const ModuleContents& contents) {
    return time_kernels(*load(problem, module_image(contents)), {}, options).result;
  };
  return {target, timer};
}

Json to_json(const problems::Efficiency& efficiency, const runner::BenchResult& result, const runtime::Plan& plan) {
  std::ostringstream text;
  print_json(result, plan, text);
  Json json = {{"problem", efficiency.problem}};
  json.update(Json::parse(text.str()));
  json["kernel_ms"] = efficiency.ms;
  json["flops"] = efficiency.work.flops;
  json["bytes"] = efficiency.work.read_bytes + efficiency.work.written_bytes;
  json["gflops"] = efficiency.gflops();
  json["gigabytes_per_second"] = efficiency.gigabytes_per_second();
  json["roofline_ms"] = efficiency.floor.ms();
  json["share_of_roofline"] = efficiency.share();
  json["limit"] = efficiency.limit();
  return json;
}

std::string describe_place(const runner::BenchResult& result) {
  if (!result.gpu) return "the CPU, with " + runner::counted(result.threads, "thread");
  return result.gpu->name + (result.gpu->is_gpu ? "" : " (not a GPU)") + ", without the copies to and from it";
}

}  // namespace

void bench_problems(const Arguments& arguments) {
  const runner::BenchOptions& options = arguments.bench;
  refuse_to_overwrite(arguments, "--report", options.report);

  std::map<std::pair<bool, int64_t>, problems::Roofline> rooflines;  // By whether a GPU ran it, and the type's size.
  std::vector<problems::Efficiency> all;
  Json list = Json::array();
  std::string place;
  for (const ModelArgument& problem : each_problem(arguments.model)) {
    const problems::Statement statement(problem.path.string());
    auto [model, inputs] = load(problem, arguments.inputs, runner::MissingInputs::synthesize);
    const problems::Work work = statement.work(given_beta(problem, inputs));
    const auto [result, ms] = time_kernels(*model, std::move(inputs), options);
    const std::pair key(result.gpu.has_value(), work.type.bytes());
    problems::Roofline& roofline = rooflines.try_emplace(key, make_roofline(arguments, problem, result)).first->second;
    all.push_back({problem.path.string(), statement.settings().variant(), work, roofline.floor_of(work), ms});
    list.push_back(to_json(all.back(), result, model->plan()));
    if (place.empty() || result.gpu) place = describe_place(result);
    if (!options.profile || options.json) continue;
    std::cout << problem.path.string() << '\n';
    print_text(result, model->plan(), std::cout);
    std::cout << '\n';
  }

  if (options.json) {
    std::cout << (problems::is_batch(arguments.model.path) ? list : list.front()).dump(2, ' ', /*ensure_ascii=*/true)
              << '\n';
  } else {
    print_efficiencies(all, std::cout);
    std::cout << "on " << runner::printable(place) << '\n';
  }
  if (!options.report.empty())
    runner::write_file(options.report, efficiency_page(all, arguments.model.path.filename().string(), place));
}

}  // namespace kiln::cli
