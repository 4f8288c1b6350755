// How a worker describes the machine that it runs on.
#pragma once

#include <string>
#include <vector>

#include "runtime/abi.h"
#include "runtime/cpu.h"

namespace kiln::runner {

struct Machine {
  /// The processor's model, such as "AMD EPYC 7R13" or "Cortex-A76 + Cortex-A55". Equal machines have equal names.
  std::string cpu;
  std::string gpu;  ///< The driver's name for the device. Empty if none was asked for.
  abi::Architecture architecture{};
  std::vector<std::string> cpu_features;
  runtime::CacheSizes caches;
  int cores = 0;  ///< The default number of threads.

  /// What a log's records are keyed by.
  [[nodiscard]] const std::string& device() const { return gpu.empty() ? cpu : gpu; }
};

/// This machine. Unless `api` is `cpu`, `wanted` picks a GPU as `--device` does; `runtime::Error` says if none suits.
Machine describe_machine(abi::Device api, const std::string& wanted);

}  // namespace kiln::runner
