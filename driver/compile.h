// The compile pipeline: a model in, a module's contents out.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "driver/camera/camera_options.h"
#include "graph/decisions.h"
#include "graph/graph.h"
#include "graph/grouped_graph.h"
#include "graph/import_options.h"
#include "graph/pipeline.h"
#include "graph/plan/plan.h"
#include "ir/stmt.h"
#include "ir/target/target.h"
#include "runtime/abi.h"
#include "runtime/mapping.h"
#include "runtime/plan.h"

namespace kiln {

struct CompileOptions {
  Target target;
  ImportOptions import;
  GraphOptions graph;
  std::optional<std::filesystem::path> dump_directory;  ///< Receives each kernel after every pass.
  bool keep_listings = false;
  Packing packing = Packing::at_load;  ///< Standalone code is never loaded, and needs `done`.
  std::string kernel_prefix = "kiln";  ///< Standalone code has its own, so that several can be linked together.
  CameraOptions camera;
  runtime::Metadata metadata;  ///< The module keeps it, and the next.
  std::vector<std::string> labels;
};

/// The CPU's kernels in forms that people and other tools read.
struct Listings {
  std::string llvm_ir;
  std::string assembly;
  std::string header;  ///< C declarations of the kernels.
  std::vector<std::byte> object;
};

struct Compilation {
  runtime::Plan contents;
  std::vector<runtime::Mapping> memory;  ///< What `contents` points into.
  std::vector<Kernel> cpu_kernels;
  Listings listings;               ///< Empty unless `keep_listings` was set.
  std::vector<std::string> notes;  ///< What the user should know, such as what fell back to the CPU. A line each.
  std::vector<Explanation> explanations;  ///< For each of the module's steps.
};

/// The model is an ONNX file or a problem string. Throws `InputError` for one that Kiln cannot take.
GroupedModel read_model(const std::filesystem::path& model, const CompileOptions& options);

Compilation compile(GroupedModel model, const CompileOptions& options, const Decisions& decisions = {});

/// Reads and compiles, with nothing tuned.
Compilation compile(const std::filesystem::path& model, const CompileOptions& options);

/// The end of `compile`, from steps to code.
Compilation compile_plan(Plan plan, const CompileOptions& options, const std::optional<abi::Frame>& frame = {});

/// For `GraphOptions::observer`: writes the graph after each pass, in numbered files.
GraphObserver dump_graphs_to(const std::filesystem::path& directory);

/// `cpu` if the target has no GPU.
abi::Device gpu_api(const Target& target);

}  // namespace kiln
