#include "driver/standalone/standalone.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/port.h"
#include "support/files.h"

namespace kiln::standalone {
namespace {

void require_identifier(const std::string& name) {
  const auto is_allowed = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  if (!name.empty() && std::isdigit(name[0]) == 0 && std::ranges::all_of(name, is_allowed)) return;
  throw InputError(fmt::format("'{}' cannot be a name in C", name),
                   "use letters, digits and underscores, and do not start with a digit");
}

}  // namespace

void require_replaceable(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return;
  const std::vector<std::byte> bytes = read_file(path);
  if (!std::ranges::search(bytes, std::as_bytes(std::span(marker))).empty()) return;
  throw InputError(fmt::format("{} exists, and Kiln did not write it", path.string()),
                   "move it, or choose another name or folder");
}

std::string heading(const Request& request) { return fmt::format("// {}\n//\n// {}\n", marker, request.title); }

std::vector<std::string> write_files(const Compilation& compilation, const Request& request,
                                     const std::filesystem::path& folder) {
  ensure(compilation.contents.packing.steps.empty(), "standalone code has weights that are still to be packed");
  require_identifier(request.name);
  for (const runtime::Port& input : compilation.contents.inputs) require_identifier(input.name);
  const Files files = request.target.gpu ? gpu_files(compilation.contents, request) : cpu_files(compilation, request);
  std::vector<std::string> names;
  for (const auto& [ending, text] : files) require_replaceable(folder / names.emplace_back(request.name + ending));
  make_directory(folder);
  for (const auto& [ending, text] : files) write_file(folder / (request.name + ending), text);
  return names;
}

std::string macro_name(const std::vector<std::string>& words) {
  std::string name = fmt::format("{}", fmt::join(words, "_"));
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return name;
}

bool is_update_copy(const runtime::Step& step) {
  return step.kind == abi::StepKind::copy && step.operands[0].space == abi::Space::output &&
         step.operands[1].space == abi::Space::input;
}

}  // namespace kiln::standalone
