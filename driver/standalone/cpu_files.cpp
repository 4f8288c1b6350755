#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/c_function.h"
#include "codegen/cpu.h"
#include "driver/inputs/conversion.h"
#include "driver/standalone/standalone.h"

namespace kiln::standalone {
namespace {

constexpr std::string_view header_form = R"(#pragma once

#include <stdint.h>

#define {workspace} {workspace_bytes}

#ifdef __cplusplus
extern "C" {{
#endif

// Runs on the calling thread, on a CPU with {features}.
// Arrays are dense and row-major. One that is written may overlap no other.
//
{legend}//   workspace: {workspace} bytes for each thread that calls at once, or null if that is 0
void {name}({declarations}, void* workspace);

#ifdef __cplusplus
}}
#endif
)";

std::string c_type(Type type) {
  if (type == float32) return "float";
  if (type == float64) return "double";
  return fmt::format("{}int{}_t", type.is_signed() ? "" : "u", type.bits);
}

/// A function's parameters, and how its header shows them.
class Signature {
 public:
  explicit Signature(const runtime::Plan& contents) {
    for (size_t index = 0; index < contents.inputs.size(); ++index) {
      const runtime::Port& input = contents.inputs[index];
      const Type type = to_type(input.type);
      if (std::ranges::count(contents.outputs, std::optional(index), &runtime::Port::updated_input) > 0) {
        add({input.name, type}, "{}* {}", describe(input) + ", updated in place");
      } else if (input.shape.empty() && type.bits >= 32) {
        add({input.name, type, false}, "{} {}", "");
      } else {
        add({input.name, type}, "const {}* {}", describe(input));
      }
    }
    for (const runtime::Port& output : contents.outputs) {
      outputs_.push_back(output.updated_input.value_or(function.parameters.size()));
      if (!output.updated_input) add({output.name, to_type(output.type)}, "{}* {}", describe(output) + ", written");
      for (const auto& [axis, place, least] : output.extents) {
        function.counts.push_back({function.parameters.size(), address_of(place)});
        add({fmt::format("{}_size{}", output.name, axis), int64}, "{}* {}",
            fmt::format("receives the size of its dimension {}", axis));
      }
    }
  }

  [[nodiscard]] CFunction::Address address_of(const abi::Operand& operand) const {
    using enum CFunction::Address::Base;
    const auto [space, index, offset] = operand;
    if (space == abi::Space::input) return {parameter, index, offset};
    if (space == abi::Space::output) return {parameter, outputs_[index], offset};
    return {space == abi::Space::constant ? constant : arena, index, offset};
  }

  CFunction function;
  std::vector<std::string> declarations;
  std::string legend;

 private:
  void add(const CFunction::Parameter& parameter, std::string_view form, const std::string& meaning) {
    function.parameters.push_back(parameter);
    declarations.push_back(fmt::format(fmt::runtime(form), c_type(parameter.type), parameter.name));
    if (!meaning.empty()) legend += fmt::format("//   {}: {}\n", parameter.name, meaning);
  }

  std::vector<size_t> outputs_;  ///< Each one's parameter.
};

}  // namespace

Files cpu_files(const Compilation& compilation, const Request& request) {
  const runtime::Plan& contents = compilation.contents;
  Signature signature(contents);
  CFunction& function = signature.function;
  function.name = request.name;
  function.comment = marker;
  if (contents.constant_bytes > 0) function.constants = {{contents.constants, contents.constant_bytes}};
  function.arena_bytes = contents.arena_bytes;
  for (const runtime::Step& step : contents.steps) {
    if (is_update_copy(step)) continue;
    if (step.kind != abi::StepKind::launch) {
      throw InputError(fmt::format("{}: it sizes its memory as it runs, which takes the runtime", request.title),
                       "make it smaller, or use `kiln compile`");
    }
    CFunction::Call& call = function.calls.emplace_back(CFunction::Call{step.text});
    for (const abi::Operand& operand : step.operands) call.operands.push_back(signature.address_of(operand));
  }

  const Target target = needed_by(compilation.cpu_kernels, request.target);
  const CFunctionCode code = generate_c_function(function, compilation.cpu_kernels, target);
  const std::string header =
      fmt::format(header_form, fmt::arg("workspace", macro_name({request.name, "workspace_bytes"})),
                  fmt::arg("workspace_bytes", code.workspace_bytes),
                  fmt::arg("features", fmt::join(names_of(target.features), " ")), fmt::arg("legend", signature.legend),
                  fmt::arg("name", request.name), fmt::arg("declarations", fmt::join(signature.declarations, ", ")));
  return {{".h", heading(request) + header},
          {".o", {reinterpret_cast<const char*>(code.object.data()), code.object.size()}},
          {".s", code.assembly}};
}

}  // namespace kiln::standalone
