// Which device runs a module's GPU steps.
#pragma once

#include <memory>
#include <string>

#include "runtime/gpu.h"

namespace kiln::runtime {

/// "cpu", "opencl" or "cuda".
std::string name_of(abi::Device device);

/// For example "opencl:0".
std::string identifier(const GpuInfo& device);

/// Whether this is a child of `fork` whose parent had started the driver. The driver's threads are then missing, so any
/// call into it may hang, even one that frees.
bool is_driver_inherited(abi::Device api);

/// Throws `Error` if so.
void require_own_driver(abi::Device api);

/// Starts the driver. `api` is not `cpu`.
GpuList list_gpus(abi::Device api);

/// The first GPU that suits the plan, or failing that the first suitable device of any type. A `wanted` that is not
/// empty narrows the choice: it is an identifier, an index, or part of a device's or platform's name in any case.
/// Throws `Error`, with each device and what it lacks, if that leaves none.
GpuInfo choose_gpu(const GpuList& list, const Plan& plan, const std::string& wanted);

std::unique_ptr<GpuProgram> open_gpu_program(const GpuInfo& device, const Plan& plan,
                                             const GpuProgram* same_code = nullptr);

}  // namespace kiln::runtime
