// Usage: balance-benchmark [--kernels] MODEL.onnx ...
//
// Shows how models would scale to more cores than this machine has. Each is scheduled for 2, 4 and 8 threads, and its
// tasks are timed one by one on one core. --kernels adds the kernels at which threads would wait longest.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <limits>
#include <numeric>
#include <random>
#include <span>

#include "bench/balance/watched_arena.h"
#include "driver/compile.h"
#include "driver/module_writer.h"
#include "driver/targets.h"
#include "graph/layer_key.h"
#include "runtime/float_mode.h"
#include "runtime/model.h"
#include "runtime/stopwatch.h"
#include "tools/common/exit_status.h"

namespace kiln::bench {
namespace {

constexpr int rounds = 15;
constexpr size_t listed_kernels = 6;
/// Shorter runs of tasks would be lost in the clock's own time.
constexpr int64_t most_slices = 256;

/// Runs a module's launches on this thread, a range of tasks at a time.
class Stepper {
 public:
  explicit Stepper(const std::vector<std::byte>& module)
      : model_(runtime::Model::load_from_memory(module.data(), module.size())),
        arena_(plan().arena_bytes),
        scratch_(plan().scratch_bytes + 1) {
    // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp): every run is to get the same inputs.
    std::mt19937 random(1);
    for (const runtime::Port& port : plan().inputs) {
      const runtime::Mapping& input = inputs_.emplace_back(port.bytes + 1);
      if (port.type != abi::ElementType::float32) continue;
      std::generate_n(reinterpret_cast<float*>(input.data()), port.bytes / sizeof(float),
                      [&] { return std::uniform_real_distribution<float>()(random); });
    }
    for (const runtime::Port& port : plan().outputs) outputs_.emplace_back(port.bytes + 1);
    for (const runtime::Step& step : plan().steps) {
      if (step.kind != abi::StepKind::launch && step.kind != abi::StepKind::check)
        throw InputError("the model has control flow or unbounded sizes", "give one that is a plain list of kernels");
      addresses_.push_back(transformed(step.operands, [&](const abi::Operand& each) { return address_of(each); }));
    }
  }

  [[nodiscard]] const runtime::Plan& plan() const { return model_->plan(); }
  WatchedArena& arena() { return arena_; }

  void run(size_t step, int64_t first, int64_t end) const {
    if (first < end) model_->kernel(step)(addresses_[step].data(), first, end, scratch_.data());
  }

 private:
  [[nodiscard]] void* address_of(const abi::Operand& operand) const {
    switch (operand.space) {
      case abi::Space::input: return inputs_[operand.index].data() + operand.offset;
      case abi::Space::output: return outputs_[operand.index].data() + operand.offset;
      case abi::Space::constant: return const_cast<std::byte*>(plan().constant_at(operand.offset));
      default: return arena_.data() + operand.offset;
    }
  }

  std::shared_ptr<const runtime::Model> model_;
  WatchedArena arena_;
  runtime::Mapping scratch_;
  std::vector<runtime::Mapping> inputs_;
  std::vector<runtime::Mapping> outputs_;
  std::vector<std::vector<void*>> addresses_;
};

struct KernelBalance {
  std::string name;
  int64_t tasks = 0;
  std::vector<double> slice_ms;
  int64_t crossing_bytes = 0;

  [[nodiscard]] double work_ms() const { return std::accumulate(slice_ms.begin(), slice_ms.end(), 0.0); }

  /// When the last thread ends, if each slice goes to the first that is free.
  [[nodiscard]] double span_ms(int threads) const {
    std::vector<double> ends(threads);
    for (const double ms : slice_ms) *std::ranges::min_element(ends) += ms;
    return std::ranges::max(ends);
  }
};

std::vector<KernelBalance> measure(const std::filesystem::path& path, int threads) {
  CompileOptions options{find_target("host")};
  options.target.cores = threads;
  const Compilation compilation = compile(path, options);
  Stepper stepper(module_bytes(compilation.contents));
  const runtime::KernelFloatMode float_mode;

  std::vector<KernelBalance> kernels;
  for (size_t step = 0; step < stepper.plan().steps.size(); ++step) {
    const Explanation& about = compilation.explanations[step];
    const int64_t tasks = stepper.plan().steps[step].tasks;
    const auto boundary = [&](int thread) { return (tasks * thread + threads - 1) / threads; };  // As in the runtime.
    kernels.push_back({fmt::format("{} {} -> {}", about.implementation, operators_of(about.origins), about.output),
                       tasks, std::vector(std::min(tasks, most_slices), std::numeric_limits<double>::infinity()),
                       stepper.arena().crossing_bytes(
                           threads, [&](int thread) { stepper.run(step, boundary(thread), boundary(thread + 1)); })});
  }
  for (int round = 0; round < rounds; ++round) {
    for (size_t step = 0; step < kernels.size(); ++step) {
      KernelBalance& kernel = kernels[step];
      const int64_t slices = std::ssize(kernel.slice_ms);
      runtime::Stopwatch stopwatch;
      for (int64_t slice = 0; slice < slices; ++slice) {
        stepper.run(step, kernel.tasks * slice / slices, kernel.tasks * (slice + 1) / slices);
        kernel.slice_ms[slice] = std::min(kernel.slice_ms[slice], 1e3 * stopwatch.lap());
      }
    }
  }
  return kernels;
}

double total(const std::vector<KernelBalance>& kernels, const std::function<double(const KernelBalance&)>& amount) {
  return std::transform_reduce(kernels.begin(), kernels.end(), 0.0, std::plus(), amount);
}

void report(const std::filesystem::path& path, bool lists_kernels) {
  const double alone_ms = total(measure(path, 1), &KernelBalance::work_ms);
  for (const int threads : {2, 4, 8}) {
    std::vector<KernelBalance> kernels = measure(path, threads);
    const auto idle_ms = [&](const KernelBalance& each) { return each.span_ms(threads) - each.work_ms() / threads; };
    const double work_ms = total(kernels, &KernelBalance::work_ms);
    const double span_ms = work_ms / threads + total(kernels, idle_ms);
    std::cout << fmt::format("| {} | {} | {:.2f} | {:.0f}% | {:.2f} | {} | {:.1f} |\n", path.stem().string(), threads,
                             work_ms / alone_ms, 100 * total(kernels, idle_ms) / span_ms, alone_ms / span_ms,
                             std::ranges::count_if(kernels, [](const KernelBalance& each) { return each.tasks > 1; }),
                             total(kernels, &KernelBalance::crossing_bytes) / 1e6);
    if (!lists_kernels) continue;
    std::ranges::sort(kernels, std::greater(), idle_ms);
    for (const KernelBalance& kernel : std::span(kernels).first(std::min(kernels.size(), listed_kernels))) {
      std::cout << fmt::format("    idle for {:.1f}% of the run, with {} tasks and {} KB crossing: {}\n",
                               100 * idle_ms(kernel) / span_ms, kernel.tasks, kernel.crossing_bytes / 1000,
                               kernel.name);
    }
  }
}

int run(std::vector<std::string_view> arguments) {
  const bool lists_kernels = std::erase(arguments, "--kernels") > 0;
  if (arguments.empty()) {
    std::cerr << "usage: balance-benchmark [--kernels] MODEL.onnx ...\n";
    return cli::exit_bad_usage;
  }
  std::cout << "| Model | Threads | Work ÷ one thread's | Idle | Speed-up at best | Barriers | MB between cores |\n"
               "|---|--:|--:|--:|--:|--:|--:|\n";
  for (const std::string_view path : arguments) report(path, lists_kernels);
  return cli::exit_success;
}

}  // namespace
}  // namespace kiln::bench

int main(int argc, char** argv) {
  return kiln::cli::guarded_main([&] { return kiln::bench::run({argv + 1, argv + argc}); });
}
