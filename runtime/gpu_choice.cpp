#include "runtime/gpu_choice.h"

#include <algorithm>
#include <cctype>
#include <iterator>
#include <optional>
#include <vector>

#include "runtime/blocked_signals.h"
#include "runtime/error.h"
#include "runtime/process_mark.h"
#include "runtime/static_program.h"

namespace kiln::runtime {
namespace {

struct Objection {
  std::string reason;
  std::string remedy;
};

std::string remedy_for_lack_of(const std::string& extension) {
  if (extension == "cl_khr_fp16") return "compile the model again without --precision fp16";
  if (extension.rfind("cl_intel_", 0) == 0) return "compile the model again with --target opencl";
  return "keep the operators that need it on the CPU with --cpu-ops";
}

std::optional<Objection> objection_to(const GpuInfo& device, const Plan& plan) {
  if (!device.problem.empty()) return Objection{device.problem, "update its driver"};
  for (const std::string& extension : plan.gpu.extensions) {
    if (std::count(device.extensions.begin(), device.extensions.end(), extension) == 0) {
      return Objection{"it lacks " + extension, remedy_for_lack_of(extension)};
    }
  }

  const auto too_much = [](const std::string& need, uint64_t amount, uint64_t limit) {
    return Objection{
        "the module needs " + std::to_string(amount) + " " + need + ", and its limit is " + std::to_string(limit),
        "compile the model again for smaller inputs or another --target, or with --cpu-ops"};
  };
  const uint64_t largest = std::max<uint64_t>(plan.gpu.arena_bytes, plan.gpu.constant_bytes);
  const uint64_t total = plan.gpu.arena_bytes + plan.gpu.constant_bytes;
  if (largest > device.max_allocation_bytes)
    return too_much("bytes in one buffer", largest, device.max_allocation_bytes);
  if (total > device.memory_bytes) return too_much("bytes of memory", total, device.memory_bytes);
  for (const Step& step : plan.steps) {
    if (step.is_gpu_launch() && step.threads > device.max_threads) {
      return too_much("threads in a work-group", step.threads, device.max_threads);
    }
  }
  return std::nullopt;
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

bool matches(const GpuInfo& device, const std::string& wanted) {
  if (wanted.empty()) return true;
  // A number is never part of a name, or a wrong index could pick a device by its model number.
  if (wanted.find_first_not_of("0123456789") == std::string::npos) return wanted == std::to_string(device.index);
  const auto is_in = [&](const std::string& name) { return lower_case(name).find(wanted) != std::string::npos; };
  return wanted == identifier(device) || wanted == name_of(device.api) || is_in(device.name) || is_in(device.platform);
}

std::string line_for(const GpuInfo& device) { return "\n    " + identifier(device) + " (" + device.name + ")"; }

std::string title_of(abi::Device api) { return api == abi::Device::cuda ? "CUDA" : "OpenCL"; }

/// Each mark is made by the first call for its driver.
const ProcessMark& owner_of(abi::Device api) {
  if (api == abi::Device::cuda) {
    static const ProcessMark cuda;
    return cuda;
  }
  static const ProcessMark opencl;
  return opencl;
}

}  // namespace

std::string name_of(abi::Device device) {
  if (device == abi::Device::cpu) return "cpu";
  return device == abi::Device::opencl ? "opencl" : "cuda";
}

std::string identifier(const GpuInfo& device) { return name_of(device.api) + ":" + std::to_string(device.index); }

bool is_driver_inherited(abi::Device api) { return owner_of(api).is_inherited(); }

void require_own_driver(abi::Device api) {
  if (!is_driver_inherited(api)) return;
  throw Error(
      KILN_DEVICE_ERROR, title_of(api) + " cannot be used in a child of fork, because its parent has used it",
      "fork before loading a module for a GPU, or start the child with exec (in Python, by the method 'spawn')");
}

GpuList list_gpus(abi::Device api) {
  if (is_static_program())
    return {{}, "a statically linked program cannot load a GPU's driver", "use a program that is linked dynamically"};
  require_own_driver(api);
  const BlockedSignals blocked;
  return api == abi::Device::cuda ? cuda::list_devices() : opencl::list_devices();
}

GpuInfo choose_gpu(const GpuList& list, const Plan& plan, const std::string& wanted) {
  const std::string api = title_of(plan.gpu.device);
  if (list.devices.empty()) {
    throw Error(KILN_DEVICE_ERROR, "the module needs " + api + ", but " + list.problem,
                list.remedy + ", or compile the model again with --target host");
  }

  std::vector<GpuInfo> candidates;
  std::copy_if(list.devices.begin(), list.devices.end(), std::back_inserter(candidates),
               [&](const GpuInfo& device) { return matches(device, lower_case(wanted)); });
  if (candidates.empty()) {
    std::string choices = "choose one of:";
    for (const GpuInfo& device : list.devices) choices += line_for(device);
    throw Error(KILN_INVALID_ARGUMENT, "the module needs " + api + ", and no such device matches '" + wanted + "'",
                choices);
  }

  const auto others =
      std::stable_partition(candidates.begin(), candidates.end(), [](const GpuInfo& device) { return device.is_gpu; });
  // A user who has a GPU must hear why it is unsuitable, rather than get a CPU's OpenCL driver in its place.
  if (wanted.empty() && others != candidates.begin()) candidates.erase(others, candidates.end());
  std::string cause =
      "no " + api + " device " + (wanted.empty() ? "" : "that matches '" + wanted + "' ") + "can run the module:";
  std::string remedy;
  for (const GpuInfo& device : candidates) {
    const std::optional<Objection> objection = objection_to(device, plan);
    if (!objection) return device;
    cause += line_for(device) + ": " + objection->reason;
    if (remedy.empty()) remedy = objection->remedy;
  }
  throw Error(KILN_DEVICE_ERROR, cause, remedy);
}

std::unique_ptr<GpuProgram> open_gpu_program(const GpuInfo& device, const Plan& plan, const GpuProgram* same_code) {
  try {
    return device.api == abi::Device::cuda ? cuda::open_program(device, plan)
                                           : opencl::open_program(device, plan, same_code);
  } catch (const Error& error) {
    throw error.within(identifier(device) + " (" + device.name + ")");
  }
}

}  // namespace kiln::runtime
