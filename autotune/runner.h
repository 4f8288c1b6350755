// The client of one `kiln-run worker`.
#pragma once

#include <functional>
#include <string>

#include "runtime/abi.h"

namespace kiln::autotune {

struct RunnerOptions {
  abi::Device api = abi::Device::cpu;  ///< The target's kind of GPU, if any.
  std::string device;                  ///< As `--device`.
  /// Receives a line about each lost connection, on the thread that called. May be empty.
  std::function<void(const std::string&)> warn;
};

class Runner {};

}  // namespace kiln::autotune
