#include "tests/precisions/executors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <utility>
#include <variant>

#include "autotune/client/runner.h"
#include "driver/inputs/conversion.h"
#include "driver/module_writer.h"
#include "driver/targets.h"
#include "runtime/model.h"
#include "runtime/session.h"
#include "support/ranges.h"
#include "tests/driver/run_session.h"
#include "tests/support/plan_run.h"

namespace kiln::test {
namespace {

constexpr const char* arm_libraries = "/usr/aarch64-linux-gnu";

}  // namespace

std::vector<Array> run_here(GroupedModel model, const CompileOptions& options, const NamedArrays& inputs,
                            const std::vector<Array>& like) {
  const std::vector<std::byte> bytes = module_bytes(compile(std::move(model), options).contents);
  runtime::Session session(runtime::Model::load_from_memory(bytes.data(), bytes.size()), 2);
  return run(session, inputs, like);
}

std::vector<Array> run_interpreted(GroupedModel model, const CompileOptions& options, const NamedArrays& inputs,
                                   const std::vector<Array>& /*like*/) {
  return run_steps(plan_model(std::move(model), options.target), transformed(inputs, &NamedArrays::value_type::second));
}

bool can_emulate_arm() {
  return std::filesystem::exists(AARCH64_RUNNER) &&
         std::filesystem::exists(std::filesystem::path(arm_libraries) / "lib/libc.so.6") &&
         std::filesystem::exists("/usr/bin/qemu-aarch64");
}

Executor emulated_on(const std::string& core) {
  const auto runner = std::make_shared<autotune::Runner>(
      fmt::format("qemu-aarch64 -cpu {} -L {} '{}' worker", core, arm_libraries, AARCH64_RUNNER),
      autotune::RunnerOptions{});
  return [runner](GroupedModel model, const CompileOptions& options, const NamedArrays& inputs,
                  const std::vector<Array>& /*like*/) {
    autotune::RunRequest request{
        .image = std::make_shared<std::vector<std::byte>>(module_bytes(compile(std::move(model), options).contents))};
    for (const auto& [name, value] : inputs) request.inputs.push_back(to_tensor(value));
    return transformed(runner->run(request), to_array);
  };
}

Target with_gpu(GpuFamily family) {
  Target target = find_target("host");
  target.gpu = typical_gpu(family);
  return target;
}

}  // namespace kiln::test
