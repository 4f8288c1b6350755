#include "tests/autotune/workers.h"

#include <algorithm>
#include <memory>

#include "driver/module_writer.h"
#include "runner/files.h"
#include "runtime/cpu.h"

namespace kiln::fixture {

std::string worker() { return "'" KILN_RUN "' worker"; }

runner::Image image_of(const ModuleContents& contents) {
  return std::make_shared<const std::vector<std::byte>>(module_bytes(contents));
}

ModuleContents faulty_module(const std::string& kernel) {
  static const std::vector<std::byte> code = runner::read_file(FAULTY_KERNELS);
  constexpr int64_t elements = 100;
  return {.architecture = runtime::host_architecture,
          .inputs = {{"x", abi::ElementType::float32, {elements}}},
          .outputs = {{"y", abi::ElementType::float32, {elements}}},
          .steps = {{abi::StepKind::launch, {{abi::Space::input, 0, 0}, {abi::Space::output, 0, 0}}, kernel, elements}},
          .code = code};
}

runner::Experiment experiment_with(const std::vector<std::string>& kernels) {
  static const runner::Image reference = image_of(faulty_module("twice"));
  runner::Experiment experiment{.reference = reference, .rounds = 3, .seconds = 0, .timeout_seconds = 60};
  for (const std::string& kernel : kernels) experiment.candidates.push_back({image_of(faulty_module(kernel))});
  return experiment;
}

std::vector<std::string> outcomes_of(const std::vector<runner::Measurement>& measurements) {
  std::vector<std::string> names(measurements.size());
  std::ranges::transform(measurements, names.begin(), [](const auto& measured) { return name_of(measured.outcome); });
  return names;
}

}  // namespace kiln::fixture
