#include "ir/target.h"

#include "ir/error.h"

namespace kiln {

Gpu typical_gpu(GpuFamily family) {
  constexpr int64_t kib = 1024;
  switch (family) {
    case GpuFamily::intel:
      return {.family = family,
              .compute_units = 24,
              .most_threads = 128,
              .shared_bytes = 32 * kib,
              .thread_registers = 64,
              .sub_group = 16};
    case GpuFamily::mali: return {.family = family, .compute_units = 4, .most_threads = 64, .thread_registers = 64};
    case GpuFamily::cuda:
      return {.family = family,
              .compute_units = 8,
              .most_threads = 256,
              .shared_bytes = 48 * kib,
              .thread_registers = 128,
              .has_float64 = true};
    default:
      return {
          .family = family, .compute_units = 8, .most_threads = 64, .shared_bytes = 16 * kib, .thread_registers = 64};
  }
}

Target x86_64_level(int level) {
  ensure(2 <= level && level <= 4, "no such x86-64 level");
  Target target;
  target.name = fmt::format("x86-64-v{}", level);
  target.architecture = "x86_64";
  target.features = {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "cx16", "sahf"};
  if (level >= 3) {
    target.features.insert(target.features.end(),
                           {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe", "xsave"});
    target.vector_bytes = 32;
    target.has_fma = true;
    target.l2_bytes = int64_t{512} << 10;
  }
  if (level >= 4) {
    target.features.insert(target.features.end(), {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"});
    target.vector_bytes = 64;
    target.vector_registers = 32;
    target.l2_bytes = int64_t{1024} << 10;
  }
  return target;
}

Target aarch64_target() {
  return {.name = "aarch64", .architecture = "aarch64", .features = {"neon"}, .vector_registers = 32, .has_fma = true};
}

}  // namespace kiln
