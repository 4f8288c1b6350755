// The compile pipeline: an ONNX file in, a module's contents out.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "driver/module_contents.h"
#include "graph/fused_model.h"
#include "graph/import_options.h"
#include "graph/passes/mark_fallbacks.h"
#include "ir/array.h"
#include "ir/target.h"

namespace kiln {

/// A tuning log to take schedules and layouts from.
struct LogOptions {
  std::filesystem::path path;
  std::string device;        ///< A part of the name of the device whose records count. Usually it is clear without.
  bool is_required = false;  ///< Whether a kernel without a valid record is an error.
};

struct CompileOptions {
  Target target;
  ImportOptions import;
  std::optional<std::filesystem::path> dump_directory;  ///< Receives the graph and each kernel after every pass.
  bool keep_listings = false;
  OperatorSet cpu_ops;  ///< Kept off the target's GPU.
  std::optional<LogOptions> log;
  /// Whether to compute each stage alone, by its plain definition, in its own layout. It needs a CPU target.
  bool is_reference = false;
  std::string kernel_prefix = "kiln";  ///< Standalone code has its own, so that several can be linked together.
};

/// The CPU's kernels in forms that people and other tools read.
struct Listings {
  std::string llvm_ir;
  std::string assembly;
  std::string header;  ///< C declarations of the kernels.
  std::vector<std::byte> object;
};

/// `contents` points into `code` and the constants, so a compilation moves but is not copied.
struct Compilation {
  ModuleContents contents;
  std::vector<std::byte> code;
  std::vector<Array> constants;
  std::vector<Array> gpu_constants;
  std::vector<Kernel> cpu_kernels;
  Listings listings;               ///< Empty unless `keep_listings` was set.
  std::vector<std::string> notes;  ///< What the user should know, such as what fell back to the CPU. A line each.
  std::vector<std::vector<Origin>> step_origins;  ///< For each of the module's steps.
};

/// The model is an ONNX file or a problem string. Throws `InputError` for one that Kiln cannot take.
Compilation compile(const std::filesystem::path& model, const CompileOptions& options);

/// The start of `compile`, up to where a tuner steps in.
FusedModel read_and_fuse(const std::filesystem::path& model, const CompileOptions& options,
                         const GraphObserver& observer = nullptr);
/// The rest.
Compilation compile_fused(FusedModel fused, const CompileOptions& options, const GraphObserver& observer = nullptr);

/// The second half of `compile`, from steps to code.
Compilation compile_program(Program program, const CompileOptions& options);

abi::Device device_of(const Gpu& gpu);

}  // namespace kiln
