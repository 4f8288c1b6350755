// What a `.kiln` module holds, before it is laid out as a file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/abi.h"

namespace kiln {

struct ModuleContents {
  struct Operand {
    abi::Space space{};
    uint32_t index = 0;   ///< Which input, output, constant or reserved buffer; 0 for the arena.
    uint64_t offset = 0;  ///< In bytes, from its start.
  };

  /// An input or output of the model: dense and row-major.
  struct Port {
    std::string name;
    abi::ElementType type{};
    std::vector<int64_t> shape;           ///< For each of `extents`, a capacity or `abi::unbounded`.
    std::map<uint32_t, Operand> extents;  ///< For each axis that the data decide, the int64 that holds it in the end.
    std::optional<uint32_t> buffer;       ///< The reserved buffer that holds it, if the caller's does not.
    std::optional<size_t> updated_input;  ///< Of an output: the input whose buffer the caller may pass for it.
  };

  /// The code and needs of the steps that run on a GPU.
  struct Gpu {
    abi::Device device = abi::Device::cpu;  ///< `cpu` if the module has no such steps.
    std::string source;                     ///< One OpenCL C or CUDA C++ program with every kernel.
    std::vector<std::string> extensions;    ///< What an OpenCL device must list, such as "cl_khr_fp16".
    std::vector<std::byte> binary;          ///< A cubin, if NVRTC was there at compile time.
    uint32_t binary_architecture = 0;       ///< Such as 87.
    uint64_t arena_bytes = 0;
    std::vector<std::span<const std::byte>> constants;
  };

  struct Step {
    abi::StepKind kind{};
    std::vector<Operand> operands;
    std::string symbol;                     ///< Launch: the kernel's name in `code`. Several steps may share one.
    int64_t tasks = 0;                      ///< Launch.
    std::string message;                    ///< Check. Reserve and append: what needs the room.
    abi::Device device = abi::Device::cpu;  ///< Launch.
    uint32_t threads = 1;                   ///< Launch on a GPU: in each of the `tasks` work-groups.
    uint64_t bytes = 0;       ///< Copy: the most that it moves. Append: the most that its destination holds.
    uint64_t unit_bytes = 0;  ///< See `abi::StepKind`.
    uint32_t body = 0;        ///< Branch and loop: how many of the following steps belong to it.
  };

  abi::Architecture architecture{};
  std::vector<std::string> cpu_features;  ///< Instruction sets that `code` needs, in LLVM's spelling.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Step> steps;
  uint64_t arena_bytes = 0;
  uint64_t scratch_bytes = 0;  ///< For each thread.
  uint64_t reserved_buffers = 0;
  std::span<const std::byte> code;                    ///< An ELF shared object.
  std::vector<std::span<const std::byte>> constants;  ///< Weights, already packed.
  Gpu gpu;
  std::string report;  ///< JSON for `inspect` and `bench --profile`.

  /// A kernel that does nothing but multiply-adds, to measure the machine's peak. It takes one buffer of
  /// `probe_bytes` zeros for each task.
  std::string probe_symbol;
  uint64_t probe_bytes = 0;
  uint64_t probe_flops = 0;  ///< Of one task.
};

}  // namespace kiln
