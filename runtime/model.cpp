#include "runtime/model.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "runtime/compatibility.h"
#include "runtime/cpu.h"
#include "runtime/error.h"
#include "runtime/float_mode.h"
#include "runtime/gpu_choice.h"

namespace kiln::runtime {

std::shared_ptr<const Model> Model::load(const std::string& path, const std::string& device, FileAccess access) {
  try {
    return std::make_shared<const Model>(read_image(path, access), device);
  } catch (const Error& error) {
    throw error.within(path);
  }
}

std::shared_ptr<const Model> Model::load_from_memory(const void* data, size_t bytes, const std::string& device) {
  return std::make_shared<const Model>(read_image(data, bytes), device);
}

Model::Model(Mapping image, const std::string& device)
    : Model(std::move(image), [&](const Plan& plan) { return choose_gpu(list_gpus(plan.gpu.device), plan, device); }) {
  if (gpu_ || device.empty() || device == name_of(abi::Device::cpu)) return;
  throw Error(KILN_INVALID_ARGUMENT, "the device '" + device + "' was asked for, but the module runs on the CPU alone",
              "name no device, or compile the model with a GPU as its --target");
}

Model::Model(Mapping image, const std::function<GpuInfo(const Plan&)>& choose, const Model* earlier)
    : image_(std::move(image)), plan_(read_plan(image_)) {
  require_compatible(plan_, host_cpu_features());
  for (const Step& step : plan_.steps) {
    const bool is_cpu_launch = step.kind == abi::StepKind::launch && !step.is_gpu_launch();
    kernels_.push_back(is_cpu_launch ? find_kernel(step.text) : nullptr);
  }
  const std::byte* const stored = plan_.gpu.constants;
  const size_t stored_bytes = plan_.gpu.constant_bytes;
  const Mapping gpu_weights = pack_weights();

  if (plan_.gpu.device == abi::Device::cpu) return;
  gpu_ = choose(plan_);
  const bool has_same_code = earlier != nullptr && earlier->gpu_ && earlier->gpu_->api == gpu_->api &&
                             earlier->gpu_->index == gpu_->index && earlier->plan_.gpu.source == plan_.gpu.source;
  gpu_program_ = open_gpu_program(*gpu_, plan_, has_same_code ? earlier->gpu_program() : nullptr);
  plan_.gpu.constants = nullptr;
  image_.release(stored, stored_bytes);
}

abi::KernelFunction Model::find_kernel(const std::string& symbol) {
  if (!code_) code_.emplace(plan_.code, plan_.code_bytes);
  return code_->kernel(symbol);
}

Mapping Model::pack_weights() {
  Packing& packing = plan_.packing;
  GpuPlan& gpu = plan_.gpu;
  Mapping gpu_weights;
  if (packing.steps.empty()) return gpu_weights;
  if (packing.gpu_bytes > 0) {
    gpu_weights = Mapping(gpu.constant_bytes + packing.gpu_bytes);
    std::copy_n(gpu.constants, gpu.constant_bytes, gpu_weights.data());
    gpu.constants = gpu_weights.data();
    gpu.constant_bytes += std::exchange(packing.gpu_bytes, 0);
  }
  packed_weights_ = Mapping(packing.bytes);
  packing.weights = packed_weights_.data();

  const Mapping scratch(plan_.scratch_bytes);
  for (const Step& step : packing.steps) {
    std::vector<void*> addresses;
    addresses.reserve(step.operands.size());
    for (const auto& [space, index, offset] : step.operands)
      addresses.push_back(
          const_cast<std::byte*>(is_on_gpu(space) ? gpu.constants + offset : plan_.constant_at(offset)));
    const abi::KernelFunction kernel = find_kernel(step.text);
    const KernelFloatMode float_mode;
    kernel(addresses.data(), 0, step.tasks, scratch.data());
  }
  packed_weights_.make_read_only();
  image_.release(plan_.constants + (plan_.constant_bytes - packing.source_bytes), packing.source_bytes);
  return gpu_weights;
}

Model::~Model() {
  if (gpu_ && is_driver_inherited(gpu_->api)) std::ignore = gpu_program_.release();
}

}  // namespace kiln::runtime
