#include <fmt/format.h>
#include <fmt/ranges.h>

#include "driver/standalone/standalone.h"
#include "runtime/rounding.h"

namespace kiln::standalone {
namespace {

using abi::Operand;

constexpr std::string_view launches_form = R"(#pragma once

#include <stddef.h>

#ifndef KILN_LAUNCH_DEFINED
#define KILN_LAUNCH_DEFINED
typedef struct kiln_launch {{
  const char* kernel;
  size_t groups;
  size_t threads;  // In each group.
  size_t operand_count;
  const size_t* operand_offsets;
}} kiln_launch;
#endif

// Everything lies in one buffer on the device, at these offsets in bytes. Arrays are dense and row-major. A run may
// overwrite its inputs, so each run copies them in, makes the launches in order, and copies the output out.
#define {memory} {memory_bytes}
{places}
// A launch has one dimension. {arguments}
#define {count} {launch_count}
static const size_t {name}_operand_offsets[] = {{{offsets}}};
static const kiln_launch {name}_launches[] = {{
{launches}}};
)";

constexpr std::string_view opencl_arguments =
    "Each operand is two arguments: the buffer, and its offset divided by 64 as a uint.";
constexpr std::string_view cuda_arguments = "Each operand is a pointer into the buffer.";

class HeaderWriter {
 public:
  HeaderWriter(const runtime::Plan& contents, const Request& request)
      : contents_(contents),
        request_(request),
        constants_(reinterpret_cast<const uint8_t*>(contents.gpu.constants), contents.gpu.constant_bytes) {}

  std::string write() && {
    for (uint32_t index = 0; index < contents_.outputs.size(); ++index) add_places(index);
    if (!constants_.empty()) add_constants();

    std::vector<std::string> launches;
    std::vector<uint64_t> offsets;
    for (const runtime::Step& step : contents_.steps) {
      if (step.kind == abi::StepKind::copy) continue;
      if (step.device == abi::Device::cpu) throw not_all_on_gpu();
      if (!step.textures.empty()) {
        throw InputError(
            fmt::format("{}: its tuned schedule reads a texture, which a table of launches cannot describe",
                        request_.title),
            "leave out --log, or use `kiln compile`");
      }
      launches.push_back(fmt::format("    {{\"{}\", {}, {}, {}, {}_operand_offsets + {}}},\n", step.text, step.tasks,
                                     step.threads, step.operands.size(), request_.name, offsets.size()));
      for (const Operand& operand : step.operands) offsets.push_back(offset_of(operand));
    }
    if (launches.empty()) throw not_all_on_gpu();
    return fmt::format(
        launches_form, fmt::arg("memory", macro_name({request_.name, "memory_bytes"})),
        fmt::arg("memory_bytes", constants_start() + constants_.size()), fmt::arg("places", places_),
        fmt::arg("arguments", contents_.gpu.device == abi::Device::cuda ? cuda_arguments : opencl_arguments),
        fmt::arg("count", macro_name({request_.name, "launch_count"})), fmt::arg("launch_count", launches.size()),
        fmt::arg("offsets", fmt::join(offsets, ", ")), fmt::arg("name", request_.name),
        fmt::arg("launches", fmt::join(launches, "")));
  }

 private:
  [[nodiscard]] uint64_t constants_start() const {
    return runtime::round_up(contents_.gpu.arena_bytes, abi::buffer_alignment);
  }

  [[nodiscard]] uint64_t offset_of(const Operand& operand) const {
    return operand.offset + (operand.space == abi::Space::gpu_constant ? constants_start() : 0);
  }

  [[nodiscard]] InputError not_all_on_gpu() const {
    return {fmt::format("{}: it is empty, or a part of it runs on the CPU", request_.title),
            "see `kiln inspect`, and emit it for a CPU or use `kiln compile`"};
  }

  /// The GPU offset that the last download copies to this place in the host's memory.
  [[nodiscard]] uint64_t source_of(const Operand& place) const {
    std::optional<uint64_t> source;
    for (const runtime::Step& step : contents_.steps) {
      if (step.kind != abi::StepKind::copy || step.operands[1].space != abi::Space::gpu_arena) continue;
      const Operand& to = step.operands[0];
      if (to.space == place.space && to.index == place.index && place.offset - to.offset < step.bytes)
        source = step.operands[1].offset + place.offset - to.offset;
    }
    if (!source) throw not_all_on_gpu();
    return *source;
  }

  void add_place(std::vector<std::string> words, uint64_t offset, const std::string& meaning) {
    words.insert(words.begin(), request_.name);
    places_ += fmt::format("#define {} {}  // {}\n", macro_name(words), offset, meaning);
  }

  void add_places(uint32_t index) {
    const runtime::Port& output = contents_.outputs[index];
    for (const runtime::Step& step : contents_.steps) {
      if (step.kind != abi::StepKind::copy || step.operands[0].space != abi::Space::gpu_arena) continue;
      const Operand& from = step.operands[1];
      const runtime::Port& input = from.space == abi::Space::output ? output : contents_.inputs.at(from.index);
      add_place({"input", input.name}, step.operands[0].offset, describe(input));
    }
    add_place({"output", output.name}, source_of({abi::Space::output, index}), describe(output));
    for (const auto& [axis, place, least] : output.extents) {
      add_place({"output", output.name, fmt::format("size{}", axis)}, source_of(place),
                fmt::format("int64: the size of its dimension {}", axis));
    }
  }

  void add_constants() {
    constexpr size_t bytes_in_line = 24;
    add_place({"constants"}, constants_start(), "The array below, which needs copying only once.");
    places_ += fmt::format("static const unsigned char {}_constants[] = {{", request_.name);
    for (size_t i = 0; i < constants_.size(); ++i)
      places_ += fmt::format("{}{},", i % bytes_in_line == 0 ? "\n    " : "", constants_[i]);
    places_ += "\n};\n";
  }

  const runtime::Plan& contents_;
  const Request& request_;
  std::span<const uint8_t> constants_;
  std::string places_;
};

}  // namespace

Files gpu_files(const runtime::Plan& contents, const Request& request) {
  const bool is_cuda = contents.gpu.device == abi::Device::cuda;
  return {{is_cuda ? "_cuda.h" : "_opencl.h", heading(request) + HeaderWriter(contents, request).write()},
          {is_cuda ? ".cu" : ".cl", heading(request) + std::string(contents.gpu.source)}};
}

}  // namespace kiln::standalone
