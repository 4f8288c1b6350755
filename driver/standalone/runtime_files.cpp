#include "driver/standalone/runtime_files.h"

#include <fmt/format.h>

#include <iostream>

#include "driver/standalone/standalone.h"
#include "runtime/cpu.h"
#include "support/files.h"
#include "support/text.h"

namespace kiln::standalone {
namespace {

namespace fs = std::filesystem;

constexpr const char* stamp_file = "platform.txt";

std::string architecture_name(Platform platform) {
  return platform.architecture == abi::Architecture::aarch64 ? "aarch64" : "x86_64";
}

bool is_host(Platform platform) { return platform.architecture == runtime::host_architecture && !platform.uses_musl; }

std::string how_to_get(Platform platform) {
  if (is_host(platform)) return "build and install all of Kiln, or install the package kiln-runtime";
  if (!platform.uses_musl && platform.architecture == abi::Architecture::x86_64)
    return "use the static build, with --musl";
  return fmt::format("run `scripts/build-{}` in Kiln's source, and if this is an installed copy, install it again",
                     platform.uses_musl ? "musl " + architecture_name(platform) : "aarch64");
}

/// It says that Kiln made the folder, and for which platform.
std::string stamp_of(Platform platform) { return fmt::format("{}\n{}\n", platform_name(platform), marker); }

}  // namespace

std::string platform_name(Platform platform) {
  return architecture_name(platform) + (platform.uses_musl ? "-musl" : "");
}

OrRefusal<RuntimeFiles> find_runtime(Platform platform, RuntimeParts parts) {
  fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  fs::path libraries = KILN_LIBRARY_FOLDER;
  if (!is_host(platform)) {
    prefix /= libraries / "kiln" / platform_name(platform);
    libraries = "lib";
  }
  std::vector<fs::path> files = {libraries / "libkiln.so.1",
                                 libraries / "cmake/kiln/kiln-config.cmake",
                                 libraries / "cmake/kiln/kiln-config-version.cmake",
                                 libraries / "pkgconfig/kiln.pc",
                                 "include/kiln.h",
                                 "include/kiln.hpp"};
  if (parts == RuntimeParts::library_and_program) files.emplace_back("bin/kiln-run");
  for (const fs::path& file : files) {
    if (std::error_code ignored; is_regular_file(prefix / file, ignored)) continue;
    return Refusal{fmt::format("there is no runtime for {}: {} is missing\n  {}", platform_name(platform),
                               (prefix / file).string(), how_to_get(platform))};
  }
  // A wheel's runtimes have others' code inside, whose licences must go where they go.
  const fs::path notices = "share/doc/kiln/runtime-notices.txt";
  if (std::error_code ignored; is_regular_file(prefix / notices, ignored)) files.push_back(notices);
  return RuntimeFiles{prefix, files};
}

void require_replaceable_runtime(const fs::path& project) {
  const fs::path folder = project / runtime_folder;
  require_replaceable(folder / stamp_file);
  std::error_code ignored;
  if (!exists(folder, ignored) || is_regular_file(folder / stamp_file, ignored)) return;
  if (is_directory(folder, ignored) && fs::is_empty(folder, ignored)) return;
  throw InputError(fmt::format("{} exists, and Kiln did not write it", folder.string()),
                   "move it, or choose another folder");
}

bool write_runtime(Platform platform, const fs::path& project) {
  require_replaceable_runtime(project);
  const fs::path folder = project / runtime_folder;
  const bool has_stamp = exists(folder / stamp_file);
  const std::string earlier = has_stamp ? split_at(read_text(folder / stamp_file), '\n').front() : "";
  const bool changes_platform = has_stamp && earlier != platform_name(platform);

  const OrRefusal<RuntimeFiles> found = find_runtime(platform, RuntimeParts::library);
  if (const Refusal* refusal = std::get_if<Refusal>(&found)) {
    std::cerr << "note: the project needs an installed runtime, because " << printable_lines(refusal->reason) << '\n';
    if (changes_platform) std::cerr << fmt::format("note: {} is still for {}\n", runtime_folder, printable(earlier));
    return false;
  }
  if (changes_platform) {
    std::cerr << fmt::format("note: this replaces the folder's runtime for {}; build in a new folder\n",
                             printable(earlier));
  }
  make_directory(folder);
  write_file(folder / stamp_file, stamp_of(platform));
  const auto& [prefix, files] = std::get<RuntimeFiles>(found);
  for (const fs::path& file : files) {
    make_directory((folder / file).parent_path());
    write_file(folder / file, read_file(prefix / file));
  }
  return true;
}

}  // namespace kiln::standalone
