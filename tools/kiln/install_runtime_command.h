#pragma once

#include <ostream>
#include <string>

namespace kiln::cli {

struct InstallRuntimeArguments {
  std::string host;
  std::string prefix = "kiln";  ///< On the board.
  std::string ssh = "ssh";      ///< The start of a shell command.
  bool uses_musl = false;
};

/// Copies the runtime that suits a board to it, and prints the `--runner` option that uses it.
void install_runtime_command(const InstallRuntimeArguments& arguments, std::ostream& out);

}  // namespace kiln::cli
