#include "tools/kiln/install_runtime_command.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <iostream>
#include <sstream>

#include "autotune/client/connection.h"
#include "driver/standalone/runtime_files.h"
#include "support/error.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

using autotune::shell_quoted;
using standalone::Platform;

/// A login may print anything, so the answer has a word in front. Alpine may have a glibc loader that only imitates
/// one.
constexpr std::string_view probe_script = R"(
libc=other
case $(uname -m) in aarch64) loader=/lib/ld-linux-aarch64.so.1 ;; *) loader=/lib64/ld-linux-x86-64.so.2 ;; esac
if [ -e $loader ] && [ ! -e /etc/alpine-release ]; then libc=glibc; fi
echo; echo kiln-platform $(uname -s) $(uname -m) $libc)";

constexpr int status_of_unusable_program = 86;

/// Reads an archive. Nothing is replaced until the new program has run, and renaming spares those that are running.
constexpr std::string_view unpack_script = R"(
set -e
new={prefix}/.kiln-$$
mkdir -p $new
trap "rm -rf $new" EXIT
tar -xof - -C $new
chmod +x $new/bin/kiln-run
$new/bin/kiln-run --version || exit {unusable}
for file in {files}; do mkdir -p {prefix}/$(dirname $file); mv -f $new/$file {prefix}/$file; done)";

/// The word goes through two shells here, and again in the `--runner` that the user pastes.
void require_plain_word(const std::string& name, const std::string& word, std::string_view signs) {
  const auto is_plain = [&](unsigned char letter) {
    return std::isalnum(letter) != 0 || signs.find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && !word.starts_with('-') && std::ranges::all_of(word, is_plain)) return;
  throw UsageError(fmt::format("{}: '{}' is not a plain name", name, word),
                   fmt::format("use letters, digits and {}, and put ssh's options in --ssh", signs));
}

/// The board's own shell may be any, so `sh` runs the script.
std::string on_board(const InstallRuntimeArguments& arguments, std::string_view script) {
  const std::string line = joined(split_at(trimmed(script, "\n"), '\n'), "; ");
  return fmt::format("{} {} {}", arguments.ssh, arguments.host, shell_quoted("sh -c " + shell_quoted(line)));
}

struct ShellResult {
  int status = 0;
  std::string output;
};

/// Standard error and the terminal stay the user's, so that ssh can explain itself and ask for a password.
ShellResult run_in_shell(const std::string& command) {
  std::FILE* const pipe = popen(command.c_str(), "re");
  if (pipe == nullptr) throw InputError("cannot start a shell", "raise the limits on processes and files");
  ShellResult result;
  for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) result.output += static_cast<char>(letter);
  const int status = pclose(pipe);
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  return result;
}

Platform platform_of_board(const InstallRuntimeArguments& arguments) {
  const auto [status, output] = run_in_shell(on_board(arguments, probe_script) + " </dev/null");
  const size_t answer = output.rfind("\nkiln-platform ");
  if (status != 0 || answer == std::string::npos) {
    throw InputError(fmt::format("{}: cannot run a command there", arguments.host),
                     fmt::format("check that `{} {} uname` works", arguments.ssh, arguments.host));
  }
  std::string word;
  std::string system;
  std::string machine;
  std::string libc;
  std::istringstream(output.substr(answer)) >> word >> system >> machine >> libc;
  if (system != "Linux" || (machine != "aarch64" && machine != "x86_64")) {
    throw InputError(fmt::format("{}: it runs {} on {}", arguments.host, system, machine),
                     "Kiln needs 64-bit Linux on aarch64 or x86_64; on a Raspberry Pi, install the 64-bit system");
  }
  return {machine == "aarch64" ? abi::Architecture::aarch64 : abi::Architecture::x86_64,
          arguments.uses_musl || libc != "glibc"};
}

}  // namespace

void install_runtime_command(const InstallRuntimeArguments& arguments, std::ostream& out) {
  require_plain_word("HOST", arguments.host, "_.-@:%/");
  require_plain_word("--prefix", arguments.prefix, "_.-/");
  if (trimmed(arguments.ssh).empty()) throw UsageError("--ssh: the command is empty", "give one such as \"ssh -p 22\"");

  const Platform platform = platform_of_board(arguments);
  if (platform.uses_musl && !arguments.uses_musl)
    std::cerr << "note: the board has no 64-bit glibc, so it needs the static build, which cannot use a GPU\n";
  const auto found = standalone::find_runtime(platform, standalone::RuntimeParts::library_and_program);
  if (const Refusal* refusal = std::get_if<Refusal>(&found)) throw InputError(refusal->reason);
  const auto& [prefix, paths] = std::get<standalone::RuntimeFiles>(found);

  const std::string files = joined({paths.begin(), paths.end()}, " ");
  const std::string unpack = fmt::format(fmt::runtime(unpack_script), fmt::arg("prefix", arguments.prefix),
                                         fmt::arg("files", files), fmt::arg("unusable", status_of_unusable_program));
  const int status =
      run_in_shell(fmt::format("tar -chf - -C {} {} | {}", shell_quoted(prefix), files, on_board(arguments, unpack)))
          .status;
  const std::string name = standalone::platform_name(platform);
  if (status == status_of_unusable_program) {
    throw InputError(
        fmt::format("{}: kiln-run for {} does not run there, so nothing was installed", arguments.host, name),
        "add --musl if its libraries are too old, or choose a --prefix where programs may run");
  }
  if (status != 0) {
    throw InputError(fmt::format("{}: cannot copy the runtime to {}", arguments.host, arguments.prefix),
                     "choose a --prefix that you can write to, and check that both machines have tar");
  }
  std::cerr << fmt::format("wrote {}:{}: kiln-run, the library and its headers, for {}\n", arguments.host,
                           arguments.prefix, name);
  const std::string runner =
      fmt::format("{} {} {}/bin/kiln-run worker", arguments.ssh, arguments.host, arguments.prefix);
  out << "--runner " << shell_quoted(runner) << '\n';
}

}  // namespace kiln::cli
