// The runtimes that come with this program, for copying to a project or a board.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/abi.h"
#include "support/error.h"

namespace kiln::standalone {

struct Platform {
  abi::Architecture architecture;
  bool uses_musl = false;
};

/// For example "aarch64" or "x86_64-musl", which is its folder under lib/kiln.
std::string platform_name(Platform platform);

struct RuntimeFiles {
  std::filesystem::path prefix;
  std::vector<std::filesystem::path> files;  ///< Relative to the prefix. They work under any other.
};

enum class RuntimeParts { library, library_and_program };

/// The shared library with its headers and its files for CMake and pkg-config, and perhaps kiln-run, from the prefix of
/// this program. A refusal has a cause and a remedy.
OrRefusal<RuntimeFiles> find_runtime(Platform platform, RuntimeParts parts);

/// The folder that `write_runtime` makes.
constexpr const char* runtime_folder = "kiln-runtime";

/// Throws `InputError` if the project has such a folder, and Kiln did not make it.
void require_replaceable_runtime(const std::filesystem::path& project);

/// Copies the library into a project, in place of an earlier copy. If this installation lacks it, prints a note and
/// returns false.
bool write_runtime(Platform platform, const std::filesystem::path& project);

}  // namespace kiln::standalone
