#include "driver/cli/targets.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>
#include <vector>

#include "codegen/host.h"
#include "driver/cli/boards.h"
#include "driver/cli/target_file.h"
#include "driver/cli/usage_error.h"
#include "ir/error.h"
#include "runner/files.h"
#include "runtime/cpu.h"

namespace kiln::cli {
namespace {

/// Those of one architecture go from the least demanding to the most.
std::vector<Target> levels() { return {x86_64_level(2), x86_64_level(3), x86_64_level(4), aarch64_target()}; }

bool runs_on_host(const Target& target) {
  const std::vector<std::string> present = runtime::host_cpu_features();
  return std::ranges::all_of(target.features,
                             [&](const std::string& feature) { return std::ranges::count(present, feature) > 0; });
}

Target host_target() {
  std::vector<Target> candidates = levels();
  std::erase_if(candidates, [](const Target& target) { return !runs_on_host(target); });
  if (candidates.empty()) {
    throw InputError("Kiln has no target for this CPU: it needs AArch64, or x86-64 with at least SSE4.2",
                     "compile for another machine with --target");
  }
  Target target = candidates.back();
  const runtime::CacheSizes caches = runtime::host_cache_sizes();
  target.l1_bytes = caches.l1_data_bytes;
  target.l2_bytes = caches.l2_bytes;
  target.is_host = true;
  return with_core(target, host_cpu_name());
}

constexpr auto gpu_families = std::to_array<std::pair<std::string_view, GpuFamily>>({{"opencl", GpuFamily::opencl},
                                                                                     {"intel-gpu", GpuFamily::intel},
                                                                                     {"mali", GpuFamily::mali},
                                                                                     {"cuda", GpuFamily::cuda}});

/// The 87 of "sm_87".
int parse_cuda_architecture(std::string_view text) {
  constexpr std::string_view prefix = "sm_";
  constexpr int oldest = 50;
  constexpr int beyond_newest = 1000;
  int number = 0;
  const std::string_view digits = text.starts_with(prefix) ? text.substr(prefix.size()) : "";
  const char* const end = std::from_chars(digits.begin(), digits.end(), number).ptr;
  if (end != digits.end() || number < oldest || number >= beyond_newest) {
    throw UsageError(fmt::format("--target: '{}' is not a CUDA architecture that Kiln supports", text),
                     "write the compute capability, 5.0 or later, as in cuda:sm_87");
  }
  return number;
}

/// Jetsons have architectures of their own, and so have the large data-centre cards. The rest span many sizes.
int64_t typical_multiprocessors(int architecture) {
  constexpr auto known = std::to_array<std::pair<int, int64_t>>(
      {{53, 1}, {62, 2}, {72, 6}, {87, 8}, {110, 20}, {60, 56}, {70, 80}, {80, 108}, {90, 132}, {100, 148}});
  constexpr int64_t mid_range_card = 32;
  const auto* found = std::ranges::find(known, architecture, &std::pair<int, int64_t>::first);
  return found == known.end() ? mid_range_card : found->second;
}

Target host_with_gpu(std::string_view name, GpuFamily family, int cuda_architecture = 0) {
  Gpu gpu = typical_gpu(family);
  gpu.cuda_architecture = cuda_architecture;
  if (cuda_architecture != 0) gpu.compute_units = typical_multiprocessors(cuda_architecture);
  Target target = host_target();
  target.name = name;
  target.gpu = gpu;
  return target;
}

}  // namespace

Target with_core(Target target, std::string_view core) {
  // The widest vector of which each of these cores multiplies and adds two in a cycle.
  constexpr auto narrow_cores = std::to_array<std::pair<std::string_view, int64_t>>({{"cortex-a53", 8},
                                                                                     {"cortex-a55", 8},
                                                                                     {"cortex-a57", 8},
                                                                                     {"cortex-a72", 8},
                                                                                     {"cortex-a73", 8},
                                                                                     {"gracemont", 16},
                                                                                     {"znver1", 16},
                                                                                     {"znver4", 32}});
  const auto* found = std::ranges::find(narrow_cores, core, &std::pair<std::string_view, int64_t>::first);
  target.tune_cpu = core;
  target.vector_passes = found != narrow_cores.end() && found->second < target.vector_bytes ? 2 : 1;
  return target;
}

std::string target_names() {
  std::string names = "host";
  for (const Target& target : levels()) names += ", " + target.name;
  for (const auto& [name, family] : gpu_families) names += fmt::format(", {}", name);
  return names + ", cuda:sm_NN";
}

Target find_target(std::string_view name) {
  if (name == "host") return host_target();
  for (const Target& target : levels()) {
    if (target.name == name) return target;
  }
  for (const auto& [family_name, family] : gpu_families) {
    if (family_name == name) return host_with_gpu(name, family);
  }
  if (constexpr std::string_view cuda = "cuda:"; name.starts_with(cuda))
    return host_with_gpu(name, GpuFamily::cuda, parse_cuda_architecture(name.substr(cuda.size())));
  throw UsageError(fmt::format("--target: there is no target '{}'", name),
                   "choose one of " + target_names() + ", a board from `kiln targets`, or a JSON file");
}

Target find_or_read_target(const std::string& argument) {
  if (const Board* board = find_board(argument)) return parse_target_file(target_file_of(*board));
  if (argument.find_first_of("./") == std::string::npos || argument.starts_with("cuda:")) return find_target(argument);
  const std::vector<std::byte> file = runner::read_file(argument);
  try {
    return parse_target_file({reinterpret_cast<const char*>(file.data()), file.size()});
  } catch (const InputError& error) {
    throw error.within(argument);
  }
}

}  // namespace kiln::cli
