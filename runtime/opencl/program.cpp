#include "runtime/opencl/program.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "runtime/blocked_signals.h"
#include "runtime/error.h"
#include "runtime/opencl/buffer.h"
#include "runtime/opencl/devices.h"
#include "runtime/opencl/queue.h"

namespace kiln::runtime::opencl {
namespace {

/// Some drivers print warnings on standard error, and the runtime must not print. Where the device can divide
/// exactly, the macro spares the kernels from refining each quotient.
const char* build_options(cl_device_id device) {
  const auto abilities = query<cl_device_fp_config>(api().clGetDeviceInfo, device, CL_DEVICE_SINGLE_FP_CONFIG);
  return (abilities & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0
             ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt -D CORRECTLY_ROUNDED"
             : "-cl-std=CL1.2 -w";
}

/// The first errors are the useful ones, and the remedy must still fit in `kiln_last_error`.
constexpr size_t max_log_bytes = 1200;

Owned<cl_context> make_context(cl_device_id device, const GpuInfo& info) {
  // NOLINTNEXTLINE(readability-qualified-auto): the handle is opaque.
  const auto platform = query<cl_platform_id>(api().clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
  const std::array<cl_context_properties, 3> properties = {CL_CONTEXT_PLATFORM,
                                                           reinterpret_cast<cl_context_properties>(platform), 0};
  const BlockedSignals blocked;
  cl_int status = CL_SUCCESS;
  Owned<cl_context> context(api().clCreateContext(properties.data(), 1, &device, nullptr, nullptr, &status));
  if (status == CL_OUT_OF_HOST_MEMORY && info.platform == mali_platform)
    throw Error(KILN_DEVICE_ERROR, mali_failure, mali_remedy);
  check(status, "open the device");
  return context;
}

/// PoCL makes a kernel's machine code at its first launch, and a binary that is taken earlier lacks that code.
bool compiles_at_launch(const GpuInfo& device) { return device.platform == "Portable Computing Language"; }

}  // namespace

void fill_texture(cl_command_queue commands, cl_mem memory, uint64_t offset, const abi::Texture& texture,
                  cl_mem image) {
  const std::array<size_t, 3> origin{};
  const std::array<size_t, 3> region = {texture.width, texture.height, 1};
  check(api().clEnqueueCopyBufferToImage(commands, memory, image, offset, origin.data(), region.data(), 0, nullptr,
                                         nullptr),
        "fill a texture");
}

Program::Program(GpuInfo info, const Plan& plan, BinaryCache cache, const Program* same_code)
    : info_(std::move(info)),
      plan_(plan),
      cache_(std::move(cache)),
      device_(handle_of(info_)),
      context_(same_code != nullptr ? same_code->context_ : make_context(device_, info_)),
      own_commands_(make_command_queue(0)),
      constants_(allocate(CL_MEM_READ_ONLY, plan.gpu.constant_bytes, plan.gpu.constants)) {
  const auto launches = [](const Step& step) { return step.is_gpu_launch(); };
  if (std::none_of(plan.steps.begin(), plan.steps.end(), launches)) return;
  const auto has_textures = [](const Step& step) { return !step.textures.empty(); };
  if (std::any_of(plan.steps.begin(), plan.steps.end(), has_textures) &&
      query<cl_bool>(api().clGetDeviceInfo, device_, CL_DEVICE_IMAGE_SUPPORT) == CL_FALSE) {
    throw Error(KILN_DEVICE_ERROR, "the module reads textures, which this driver does not have",
                "tune the model with this driver, or compile it without the tuning log");
  }
  make_constant_textures();

  if (same_code != nullptr) program_ = same_code->program_;
  if (!program_) {
    program_ = build_from_cache();
    came_from_cache_ = program_ != nullptr;
    if (!came_from_cache_) program_ = build_from_source();
    is_unsaved_ = !came_from_cache_;
  }
  for (const Step& step : plan.steps) {
    if (launches(step)) require_launchable(step);
  }
  // Not before now, because a Mali driver compiles each kernel when it is first created.
  if (!compiles_at_launch(info_)) save_binary();
}

void Program::make_constant_textures() {
  for (const Step& step : plan_.steps) {
    std::vector<Owned<cl_mem>>& images = textures_.emplace_back();
    for (const abi::Texture& texture : step.textures) {
      const Operand& operand = step.operands[texture.operand];
      images.push_back(operand.space == abi::Space::gpu_constant ? make_image(texture) : nullptr);
      if (!images.back()) continue;
      fill_texture(own_commands(), constants(), operand.offset, texture, images.back().get());
      check(api().clFinish(own_commands()), "fill a texture");
    }
  }
}

std::unique_ptr<GpuQueue> Program::make_queue() const { return std::make_unique<Queue>(*this); }

std::unique_ptr<GpuBuffer> Program::make_buffer(uint64_t bytes) const { return std::make_unique<Buffer>(*this, bytes); }

/// Intel's drivers count spills apart from arrays. Mesa gives a thread's whole stack as its private memory.
uint64_t Program::private_bytes(size_t step) const {
  constexpr cl_kernel_work_group_info spill_size = 0x4109;  // CL_KERNEL_SPILL_MEM_SIZE_INTEL
  const Owned<cl_kernel> kernel = make_kernel(plan_.steps[step].text);
  const auto ask = [&](cl_kernel_work_group_info name) {
    return query<cl_ulong>(api().clGetKernelWorkGroupInfo, kernel.get(), device_, name);
  };
  const std::vector<std::string>& extensions = info_.extensions;
  const bool counts_apart = std::count(extensions.begin(), extensions.end(), "cl_intel_required_subgroup_size") > 0;
  return ask(CL_KERNEL_PRIVATE_MEM_SIZE) + (counts_apart ? ask(spill_size) : 0);
}

Owned<cl_command_queue> Program::make_command_queue(cl_command_queue_properties properties) const {
  const BlockedSignals blocked;  // A driver may start a thread for each queue.
  return create("make a command queue", api().clCreateCommandQueue, context_.get(), device_, properties);
}

Owned<cl_mem> Program::allocate(cl_mem_flags flags, uint64_t bytes, const std::byte* contents) const {
  // OpenCL has no empty buffers.
  void* const source = bytes > 0 ? const_cast<std::byte*>(contents) : nullptr;
  return create("allocate memory on the device", api().clCreateBuffer, context_.get(),
                source != nullptr ? flags | CL_MEM_COPY_HOST_PTR : flags, bytes > 0 ? bytes : abi::buffer_alignment,
                source);
}

Owned<cl_mem> Program::make_image(const abi::Texture& texture) const {
  const cl_image_format format{CL_RGBA, CL_UNSIGNED_INT32};
  cl_image_desc shape{};
  shape.image_type = CL_MEM_OBJECT_IMAGE2D;
  shape.image_width = texture.width;
  shape.image_height = texture.height;
  return create("make a texture", api().clCreateImage, context_.get(), CL_MEM_READ_ONLY, &format, &shape, nullptr);
}

Owned<cl_kernel> Program::make_kernel(const std::string& symbol) const {
  cl_int status = CL_SUCCESS;
  Owned<cl_kernel> kernel(api().clCreateKernel(program_.get(), symbol.c_str(), &status));
  if (status == CL_INVALID_KERNEL_NAME) {
    throw Error(KILN_BAD_MODULE, "the module is malformed: its GPU code has no kernel '" + symbol + "'",
                "compile the model again");
  }
  if (status != CL_SUCCESS) fail(status, "create the kernel '" + symbol + "'");
  return kernel;
}

void Program::save_binary() const {
  if (!is_unsaved_.exchange(false) || !cache_.prepare()) return;
  // A driver that gives no binary costs only the next start's time.
  size_t bytes = 0;
  const cl_int status = api().clGetProgramInfo(program_.get(), CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, nullptr);
  if (status != CL_SUCCESS || bytes == 0) return;
  std::vector<std::byte> binary(bytes);
  std::array<std::byte*, 1> destinations = {binary.data()};
  if (api().clGetProgramInfo(program_.get(), CL_PROGRAM_BINARIES, sizeof destinations, &destinations, nullptr) ==
      CL_SUCCESS) {
    cache_.store(cache_key(), binary);
  }
}

std::string Program::cache_key() const {
  // Mali drivers give their release only in the full version of the device.
  const std::string version = query_text(api().clGetDeviceInfo, device_, CL_DEVICE_VERSION);
  return info_.platform + "\n" + info_.name + "\n" + version + "\n" + info_.driver_version + "\n" +
         build_options(device_) + "\n" + std::string(plan_.gpu.source);
}

/// Null if there is no entry or the driver refuses it.
Owned<cl_program> Program::build_from_cache() const {
  const std::optional<std::vector<std::byte>> binary = cache_.find(cache_key());
  if (!binary) return nullptr;
  const size_t bytes = binary->size();
  const auto* data = reinterpret_cast<const unsigned char*>(binary->data());
  cl_int status = CL_SUCCESS;
  Owned<cl_program> program(
      api().clCreateProgramWithBinary(context_.get(), 1, &device_, &bytes, &data, nullptr, &status));
  if (status == CL_SUCCESS)
    status = api().clBuildProgram(program.get(), 1, &device_, build_options(device_), nullptr, nullptr);
  return status == CL_SUCCESS ? std::move(program) : nullptr;
}

Owned<cl_program> Program::build_from_source() const {
  const std::string source(plan_.gpu.source);
  const char* text = source.c_str();
  Owned<cl_program> program =
      create("read the module's GPU code", api().clCreateProgramWithSource, context_.get(), 1, &text, nullptr);
  const cl_int status = api().clBuildProgram(program.get(), 1, &device_, build_options(device_), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    const std::string log = query_text(api().clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG);
    throw Error(KILN_DEVICE_ERROR, "the driver cannot build the module's GPU code:\n" + log.substr(0, max_log_bytes),
                "update the GPU's driver, or compile the model again with another --target");
  }
  check(status, "build the module's GPU code");
  return program;
}

/// A built kernel's limits can be lower than its device's, for instance when it uses many registers.
void Program::require_launchable(const Step& step) const {
  const Owned<cl_kernel> kernel = make_kernel(step.text);
  if (query<cl_uint>(api().clGetKernelInfo, kernel.get(), CL_KERNEL_NUM_ARGS) !=
      2 * step.operands.size() + step.textures.size()) {
    throw Error(KILN_BAD_MODULE, "the module is malformed: a launch of '" + step.text + "' has the wrong operands",
                "compile the model again");
  }
  const auto require_within = [&](uint64_t limit, uint64_t amount, const char* need) {
    if (amount <= limit) return;
    throw Error(KILN_DEVICE_ERROR,
                "the kernel '" + step.text + "' needs " + std::to_string(amount) + " " + need +
                    ", and the driver allows it " + std::to_string(limit),
                "compile the model again with another --target, or keep its operator on the CPU with --cpu-ops");
  };
  require_within(query<size_t>(api().clGetKernelWorkGroupInfo, kernel.get(), device_, CL_KERNEL_WORK_GROUP_SIZE),
                 step.threads, "threads in a work-group");
  require_within(info_.local_memory_bytes,
                 query<cl_ulong>(api().clGetKernelWorkGroupInfo, kernel.get(), device_, CL_KERNEL_LOCAL_MEM_SIZE),
                 "bytes of local memory");
}

std::unique_ptr<GpuProgram> open_program(const GpuInfo& device, const Plan& plan, const GpuProgram* same_code) {
  return std::make_unique<Program>(device, plan, BinaryCache::from_environment(),
                                   static_cast<const Program*>(same_code));
}

}  // namespace kiln::runtime::opencl
