#include "driver/standalone/standalone.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "runner/files.h"
#include "runtime/port.h"

namespace kiln::standalone {
namespace {

void require_identifier(const std::string& name) {
  const auto is_allowed = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  if (!name.empty() && std::isdigit(name[0]) == 0 && std::ranges::all_of(name, is_allowed)) return;
  throw InputError(fmt::format("'{}' cannot be a name in C", name),
                   "use letters, digits and underscores, and do not start with a digit");
}

}  // namespace

std::vector<std::string> write_files(const Compilation& compilation, const Request& request,
                                     const std::filesystem::path& folder) {
  require_identifier(request.name);
  for (const ModuleContents::Port& input : compilation.contents.inputs) require_identifier(input.name);
  Files files = request.target.gpu ? gpu_files(compilation.contents, request) : cpu_files(compilation, request);
  files[".h"].insert(0, fmt::format("{}\n//\n// {}\n#pragma once\n\n", marker, request.title));

  std::string first_line;
  std::getline(std::ifstream(folder / (request.name + ".h")), first_line);
  std::vector<std::string> names;
  for (const auto& [extension, text] : files) {
    const std::filesystem::path path = folder / names.emplace_back(request.name + extension);
    if (std::error_code ignored; first_line != marker && std::filesystem::exists(path, ignored)) {
      throw InputError(fmt::format("{} exists, without a header from Kiln", path.string()),
                       "move it, or choose another name or folder");
    }
  }
  runner::make_directory(folder);
  for (const auto& [extension, text] : files) runner::write_file(folder / (request.name + extension), text);
  return names;
}

std::string macro_name(const std::vector<std::string>& words) {
  std::string name = fmt::format("{}", fmt::join(words, "_"));
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return name;
}

std::string describe(const ModuleContents::Port& port) {
  runtime::Port described{.type = port.type, .shape = port.shape};
  for (const auto& [axis, place] : port.extents) described.extents.push_back({axis});
  return runtime::describe(described);
}

bool is_update_copy(const ModuleContents::Step& step) {
  return step.kind == abi::StepKind::copy && step.operands[0].space == abi::Space::output &&
         step.operands[1].space == abi::Space::input;
}

}  // namespace kiln::standalone
