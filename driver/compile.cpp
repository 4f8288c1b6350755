#include "driver/compile.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "codegen/cpu.h"
#include "codegen/gpu.h"
#include "driver/camera/add_camera.h"
#include "driver/encode_plan.h"
#include "driver/merge_launches.h"
#include "driver/nvrtc.h"
#include "driver/problems/statement.h"
#include "driver/report.h"
#include "driver/share_tensors.h"
#include "graph/limits.h"
#include "graph/onnx/import.h"
#include "ir/printer.h"
#include "passes/lower.h"
#include "support/files.h"
#include "support/text.h"

namespace kiln {
namespace {

/// Writes numbered text files, so that a listing of the folder shows the passes in order.
class Dump {
 public:
  explicit Dump(std::filesystem::path directory) : directory_(std::move(directory)) { make_directory(directory_); }

  void write(std::string_view pass, std::string_view text) {
    write_file(directory_ / fmt::format("{}_{}.txt", count_++, pass), printable_lines(text));
  }

 private:
  std::filesystem::path directory_;
  int count_ = 0;
};

/// Lowers the steps, and keeps one copy of each distinct kernel.
class KernelSet {
 public:
  explicit KernelSet(const CompileOptions& options) : options_(options) {}

  const Kernel& add(const Step& step, size_t position) {
    const auto& launch = std::get<LaunchStep>(step.action);
    // Nothing from the model goes into a name.
    const std::string name = fmt::format("{}_{}_{}", options_.kernel_prefix, position, step.explanation.implementation);
    PassObserver observer;
    if (options_.dump_directory) {
      Dump dump(*options_.dump_directory / name);
      dump.write("stages", print_stages(launch.computation.output));
      observer = [dump](std::string_view pass, const Kernel& kernel) mutable { dump.write(pass, to_string(kernel)); };
    }
    OrRefusal<Kernel> lowered = launch.kernel ? *launch.kernel : lower("kernel", launch.computation, observer);
    if (const auto* refusal = std::get_if<Refusal>(&lowered)) {
      fail_internally(fmt::format("the default schedule of {} is infeasible: {}", name, refusal->reason));
    }
    auto& kernel = std::get<Kernel>(lowered);
    const auto [entry, is_new] = positions_.try_emplace(to_string(kernel), kernels_.size());
    if (is_new) {
      kernel.name = name;
      kernels_.push_back(std::move(kernel));
    }
    return kernels_[entry->second];
  }

  std::vector<Kernel> take() && { return std::move(kernels_); }

 private:
  const CompileOptions& options_;
  std::vector<Kernel> kernels_;
  std::unordered_map<std::string, size_t> positions_;
};

/// Returns a copy that lasts as long as the compilation.
const std::byte* keep(std::span<const std::byte> bytes, Compilation& compilation) {
  std::byte* const copy = compilation.memory.emplace_back(bytes.size()).data();
  std::ranges::copy(bytes, copy);
  return copy;
}

std::string_view keep_text(std::string_view text, Compilation& compilation) {
  return {reinterpret_cast<const char*>(keep(std::as_bytes(std::span(text)), compilation)), text.size()};
}

void add_cpu_code(const CompileOptions& options, Compilation& compilation) {
  const std::vector<Kernel>& kernels = compilation.cpu_kernels;
  Target target = needed_by(kernels, options.target);
  target.gpu.reset();
  runtime::Plan& contents = compilation.contents;
  contents.architecture = target.architecture;
  contents.cpu_features = names_of(target.features);
  if (kernels.empty()) return;

  CpuCode code = generate_cpu_code(kernels, target, options.keep_listings);
  if (options.keep_listings) {
    compilation.listings = {std::move(code.llvm_ir), std::move(code.assembly), c_header(kernels, code.scratch_bytes),
                            std::move(code.object)};
  }
  contents.scratch_bytes = code.scratch_bytes;
  contents.code = keep(code.shared_object, compilation);
  contents.code_bytes = code.shared_object.size();
}

void add_gpu_code(const std::vector<Kernel>& kernels, const Target& target, Compilation& compilation) {
  if (kernels.empty()) return;
  const Gpu& gpu = target.gpu.value();
  GpuCode code = generate_gpu_code(kernels, gpu);
  runtime::GpuPlan& contents = compilation.contents.gpu;
  contents.device = gpu_api(target);
  contents.source = keep_text(code.source, compilation);
  contents.extensions = std::move(code.extensions);
  if (gpu.cuda_architecture == 0) return;

  const Cubin cubin = compile_cubin(code.source, gpu.cuda_architecture);
  if (cubin.bytes.empty()) {
    compilation.notes.push_back(fmt::format(
        "the module carries only CUDA source, which needs NVRTC where it runs, because {}", cubin.why_missing));
    return;
  }
  contents.binary = keep(cubin.bytes, compilation);
  contents.binary_bytes = cubin.bytes.size();
  contents.binary_architecture = static_cast<uint32_t>(gpu.cuda_architecture);
}

LoopForm loop_form_for(const CompileOptions& options) {
  const OperatorSet& cpu_ops = options.graph.cpu_ops;
  const bool suits_gpu = options.target.gpu && !cpu_ops.contains("Loop") && !cpu_ops.contains("Scan");
  return suits_gpu ? LoopForm::batched : LoopForm::sequential;
}

}  // namespace

abi::Device gpu_api(const Target& target) {
  if (!target.gpu) return abi::Device::cpu;
  return target.gpu->family == GpuFamily::cuda ? abi::Device::cuda : abi::Device::opencl;
}

GraphObserver dump_graphs_to(const std::filesystem::path& directory) {
  return [dump = std::make_shared<Dump>(directory)](std::string_view pass, const std::string& text) {
    dump->write(pass, text);
  };
}

GroupedModel read_model(const std::filesystem::path& model, const CompileOptions& options) {
  Graph graph = problems::is_problem(model) ? problems::Statement(model.string(), options.import).graph()
                                            : import_onnx(model, options.import, loop_form_for(options));
  try {
    // A GPU takes its frame in one buffer, which it may share with the caller.
    const std::optional<abi::Frame> frame =
        add_camera(graph, options.camera, std::ssize(options.labels), /*has_pitches=*/!options.target.gpu);
    GroupedModel grouped = group_model(std::move(graph), options.target, options.graph);
    grouped.frame = frame;
    return grouped;
  } catch (const InputError& error) {
    throw error.within(model.string());
  }
}

Compilation compile(GroupedModel model, const CompileOptions& options, const Decisions& decisions) {
  apply_decisions(decisions, model, options.target);
  const std::optional<abi::Frame> frame = model.frame;
  Plan plan = plan_model(std::move(model), options.target, options.graph.observer, options.packing);
  return compile_plan(std::move(plan), options, frame);
}

Compilation compile(const std::filesystem::path& model, const CompileOptions& options) {
  return compile(read_model(model, options), options);
}

Compilation compile_plan(Plan plan, const CompileOptions& options, const std::optional<abi::Frame>& frame) {
  check_memory_of_run(std::max(plan.arena_bytes, plan.gpu_arena_bytes));
  Compilation compilation;
  if (const std::string fallbacks = describe_fallbacks(plan); !fallbacks.empty())
    compilation.notes.push_back("running on the CPU: " + fallbacks);

  std::vector<runtime::SharedPlace> shared_places = share_tensors(plan);
  merge_launches(plan);
  runtime::Plan& contents = compilation.contents = encode_plan(plan, frame, compilation.memory);
  contents.metadata = options.metadata;
  std::ranges::move(describe_camera(options.camera), std::back_inserter(contents.metadata));
  contents.labels = options.labels;
  contents.gpu.shared_places = std::move(shared_places);
  KernelSet cpu_kernels(options);
  KernelSet gpu_kernels(options);
  for (size_t position = 0; position < plan.steps.size(); ++position) {
    const Step& step = plan.steps[position];
    compilation.explanations.push_back(step.explanation);
    if (step.as<LaunchStep>() == nullptr) continue;
    const bool is_on_gpu = step.device() == Device::gpu;
    const Kernel& kernel = (is_on_gpu ? gpu_kernels : cpu_kernels).add(step, position);
    runtime::Step& launch = contents.steps[position];
    launch.text = kernel.name;
    launch.tasks = kernel.tasks;
    launch.threads = static_cast<uint32_t>(kernel.threads);
    launch.textures = kernel.textures;
    if (is_on_gpu) launch.device = gpu_api(options.target);
  }
  for (size_t position = 0; position < plan.packing_steps.size(); ++position) {
    const Kernel& kernel = cpu_kernels.add(plan.packing_steps[position], position);
    contents.packing.steps[position].text = kernel.name;
    contents.packing.steps[position].tasks = kernel.tasks;
  }
  compilation.cpu_kernels = std::move(cpu_kernels).take();
  add_cpu_code(options, compilation);
  add_gpu_code(std::move(gpu_kernels).take(), options.target, compilation);
  contents.report = keep_text(make_report(plan, contents, options.target), compilation);
  return compilation;
}

}  // namespace kiln
