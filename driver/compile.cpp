#include "driver/compile.h"

#include <algorithm>
#include <array>
#include <memory>
#include <unordered_map>

#include "codegen/cpu.h"
#include "codegen/gpu.h"
#include "driver/inputs/conversion.h"
#include "driver/merge_launches.h"
#include "driver/nvrtc.h"
#include "driver/peak_probe.h"
#include "driver/problems/statement.h"
#include "driver/report.h"
#include "driver/tuning/apply_log.h"
#include "graph/fused_model.h"
#include "graph/limits.h"
#include "graph/onnx/import.h"
#include "ir/printer.h"
#include "passes/lower.h"
#include "runner/files.h"
#include "runner/text.h"

namespace kiln {
namespace {

/// Writes numbered text files, so that a listing of the folder shows the passes in order.
class Dump {
 public:
  explicit Dump(std::filesystem::path directory) : directory_(std::move(directory)) {
    runner::make_directory(directory_);
  }

  void write(std::string_view pass, std::string_view text) {
    runner::write_file(directory_ / fmt::format("{}_{}.txt", count_++, pass), runner::printable_lines(text));
  }

 private:
  std::filesystem::path directory_;
  int count_ = 0;
};

/// Lowers the steps, and keeps one copy of each distinct kernel.
class KernelSet {
 public:
  explicit KernelSet(const CompileOptions& options) : options_(options) {}

  const Kernel& add(const Step& step, const Computation& computation, size_t position) {
    // Nothing from the model goes into a name.
    const std::string name = fmt::format("{}_{}_{}", options_.kernel_prefix, position, step.explanation.implementation);
    PassObserver observer;
    if (options_.dump_directory) {
      Dump dump(*options_.dump_directory / name);
      dump.write("stages", print_stages(computation.output));
      observer = [dump](std::string_view pass, const Kernel& kernel) mutable { dump.write(pass, to_string(kernel)); };
    }
    OrRefusal<Kernel> lowered = step.kernel ? *step.kernel : lower("kernel", computation, observer);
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

std::vector<ModuleContents::Port> module_ports(const std::vector<Port>& ports) {
  std::vector<ModuleContents::Port> result;
  result.reserve(ports.size());
  for (const auto& [name, value, updated_input] : ports) {
    result.push_back({.name = name,
                      .type = to_element_type(value.type()),
                      .shape = value.capacity(),
                      .updated_input = updated_input});
  }
  return result;
}

/// Turns a program's locations into a module's operands. The session holds a reserved output, in one more buffer.
class OperandMap {
 public:
  explicit OperandMap(const Program& program) : reserved_buffers_(program.reserved_buffers) {
    for (const Port& output : program.outputs)
      output_buffers_.push_back(is_reserved(output.value) ? std::optional(reserved_buffers_++) : std::nullopt);
  }

  [[nodiscard]] uint32_t reserved_buffers() const { return reserved_buffers_; }
  [[nodiscard]] std::optional<uint32_t> buffer_of_output(size_t index) const { return output_buffers_[index]; }

  ModuleContents::Operand operator()(const Location& location) const {
    using enum abi::Space;
    constexpr std::array spaces = {input, output, arena, constant, gpu_arena, gpu_constant, reserved};
    const abi::Space space = spaces[static_cast<size_t>(location.space)];
    const std::optional<uint32_t> buffer = space == output ? buffer_of_output(location.index) : std::nullopt;
    return {buffer ? reserved : space, buffer.value_or(location.index), location.offset};
  }

 private:
  uint32_t reserved_buffers_;
  std::vector<std::optional<uint32_t>> output_buffers_;
};

GraphObserver graph_observer(const CompileOptions& options) {
  if (!options.dump_directory) return nullptr;
  return [dump = std::make_shared<Dump>(*options.dump_directory / "graph")](
             std::string_view pass, const std::string& text) { dump->write(pass, text); };
}

std::vector<ModuleContents::Port> module_outputs(const Program& program, const OperandMap& operands) {
  std::vector<ModuleContents::Port> outputs = module_ports(program.outputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    ModuleContents::Port& output = outputs[index];
    output.buffer = operands.buffer_of_output(index);
    for (uint32_t axis = 0; axis < output.shape.size(); ++axis) {
      const std::optional<Location>& place = program.output_extents[index][axis];
      if (!place) continue;
      output.extents[axis] = operands(*place);
      if (output.buffer) output.shape[axis] = abi::unbounded;
    }
  }
  return outputs;
}

ModuleContents::Step module_step(const Step& step, const OperandMap& operands) {
  using enum abi::StepKind;
  constexpr std::array kinds = {launch, copy, check, copy, reserve, append, branch, loop};
  ModuleContents::Step planned{.kind = kinds[static_cast<size_t>(step.kind())],
                               .message = step.failure,
                               .bytes = step.copied_bytes,
                               .unit_bytes = step.unit_bytes,
                               .body = static_cast<uint32_t>(step.body)};
  for (const Location& location : step.operands) planned.operands.push_back(operands(location));
  return planned;
}

void add_cpu_code(std::vector<Kernel> kernels, const CompileOptions& options, Compilation& compilation) {
  Target target = options.target;
  target.gpu.reset();
  const PeakProbe probe = make_peak_probe(target);
  kernels.push_back(probe.kernel);
  CpuCode code = generate_cpu_code(kernels, target, options.keep_listings);
  if (options.keep_listings) {
    compilation.listings = {std::move(code.llvm_ir), std::move(code.assembly), c_header(kernels, code.scratch_bytes),
                            std::move(code.object)};
  }
  compilation.code = std::move(code.shared_object);

  ModuleContents& contents = compilation.contents;
  contents.architecture = target.architecture == "aarch64" ? abi::Architecture::aarch64 : abi::Architecture::x86_64;
  contents.cpu_features = target.features;
  contents.scratch_bytes = code.scratch_bytes;
  contents.code = compilation.code;
  contents.probe_symbol = probe.kernel.name;
  contents.probe_bytes = probe.bytes;
  contents.probe_flops = probe.flops;
}

void add_gpu_code(const std::vector<Kernel>& kernels, const Gpu& gpu, Compilation& compilation) {
  GpuCode code = generate_gpu_code(kernels, gpu);
  ModuleContents::Gpu& contents = compilation.contents.gpu;
  contents.device = device_of(gpu);
  contents.source = std::move(code.source);
  contents.extensions = std::move(code.extensions);
  if (gpu.cuda_architecture == 0) return;

  Cubin cubin = compile_cubin(contents.source, gpu.cuda_architecture);
  if (cubin.bytes.empty()) {
    compilation.notes.push_back(fmt::format(
        "the module carries only CUDA source, which needs NVRTC where it runs, because {}", cubin.why_missing));
    return;
  }
  contents.binary = std::move(cubin.bytes);
  contents.binary_architecture = static_cast<uint32_t>(gpu.cuda_architecture);
}

}  // namespace

abi::Device device_of(const Gpu& gpu) {
  return gpu.family == GpuFamily::cuda ? abi::Device::cuda : abi::Device::opencl;
}

FusedModel read_and_fuse(const std::filesystem::path& model, const CompileOptions& options,
                         const GraphObserver& observer) {
  Graph graph = problems::is_problem(model) ? problems::Statement(model.string(), options.import).graph()
                                            : import_onnx(model, options.import);
  try {
    if (options.is_reference) return unfused_model(std::move(graph));
    return fuse_model(std::move(graph), options.target, observer, options.cpu_ops);
  } catch (const InputError& error) {
    throw error.within(model.string());
  }
}

Compilation compile_fused(FusedModel fused, const CompileOptions& options, const GraphObserver& observer) {
  std::vector<std::string> notes;
  if (options.log) notes = tuning::apply_log(*options.log, fused, options.target);
  Compilation compilation = compile_program(finish_model(std::move(fused), options.target, observer), options);
  compilation.notes.insert(compilation.notes.end(), notes.begin(), notes.end());
  return compilation;
}

Compilation compile(const std::filesystem::path& model, const CompileOptions& options) {
  const GraphObserver observer = graph_observer(options);
  FusedModel fused = read_and_fuse(model, options, observer);
  try {
    return compile_fused(std::move(fused), options, observer);
  } catch (const InputError& error) {
    throw error.within(model.string());
  }
}

Compilation compile_program(Program program, const CompileOptions& options) {
  const std::optional<Gpu>& gpu = options.target.gpu;
  check_memory_of_run(std::max(program.arena_bytes, program.gpu_arena_bytes));

  Compilation compilation;
  if (const std::string fallbacks = describe_fallbacks(program); !fallbacks.empty())
    compilation.notes.push_back("running on the CPU: " + fallbacks);

  merge_launches(program);
  ModuleContents& contents = compilation.contents;
  const OperandMap operands(program);
  KernelSet cpu_kernels(options);
  KernelSet gpu_kernels(options);
  for (const Step& step : program.steps) {
    ModuleContents::Step planned = module_step(step, operands);
    if (step.computation) {
      const bool is_on_gpu = gpu && step.device == Device::gpu;
      const Kernel& kernel =
          (is_on_gpu ? gpu_kernels : cpu_kernels).add(step, *step.computation, contents.steps.size());
      planned.symbol = kernel.name;
      planned.tasks = kernel.tasks;
      planned.threads = static_cast<uint32_t>(kernel.threads);
      if (is_on_gpu) planned.device = device_of(*gpu);
    }
    contents.steps.push_back(std::move(planned));
    compilation.step_origins.push_back(step.explanation.origins);
  }
  compilation.cpu_kernels = std::move(cpu_kernels).take();
  add_cpu_code(compilation.cpu_kernels, options, compilation);
  if (const std::vector<Kernel> kernels = std::move(gpu_kernels).take(); gpu && !kernels.empty())
    add_gpu_code(kernels, *gpu, compilation);

  contents.inputs = module_ports(program.inputs);
  contents.outputs = module_outputs(program, operands);
  contents.reserved_buffers = operands.reserved_buffers();
  contents.arena_bytes = program.arena_bytes;
  contents.gpu.arena_bytes = program.gpu_arena_bytes;
  compilation.constants = std::move(program.constants);
  compilation.gpu_constants = std::move(program.gpu_constants);
  for (const Array& constant : compilation.constants) contents.constants.emplace_back(constant.bytes());
  for (const Array& constant : compilation.gpu_constants) contents.gpu.constants.emplace_back(constant.bytes());
  contents.report = make_report(program, contents, options.target);
  return compilation;
}

}  // namespace kiln
