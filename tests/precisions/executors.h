// The places where a test can run a model: this machine, the interpreter, and Arm under qemu.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "driver/compile.h"
#include "graph/decisions.h"
#include "graph/layer.h"
#include "tests/support/random.h"
#include "tests/support/reference_run.h"

namespace kiln::test {

/// Runs a grouped model. The last argument has the outputs' types and shapes.
using Executor = std::function<std::vector<Array>(GroupedModel, const CompileOptions&, const NamedArrays&,
                                                  const std::vector<Array>&)>;

std::vector<Array> run_here(GroupedModel model, const CompileOptions& options, const NamedArrays& inputs,
                            const std::vector<Array>& like);
std::vector<Array> run_interpreted(GroupedModel model, const CompileOptions& options, const NamedArrays& inputs,
                                   const std::vector<Array>& like);

bool can_emulate_arm();
constexpr const char* arm_emulator_remedy =
    "run scripts/build-aarch64, and install the packages qemu-user and libc6-arm64-cross";
/// `core` is qemu's name for it.
Executor emulated_on(const std::string& core);

Target with_gpu(GpuFamily family);

}  // namespace kiln::test
