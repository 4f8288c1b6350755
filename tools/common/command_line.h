// The options that `kiln` and `kiln-run` share. Each stores into a variable that must outlive the parse.
#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include <string>
#include <vector>

#include "tools/common/bench_report.h"

namespace kiln::cli {

/// `--input [NAME=]FILE ...`, which may be repeated. `file_kinds` is for the help, as in ".npy".
void add_input_option(CLI::App& command, std::vector<std::string>& arguments, const std::string& file_kinds);

/// `--threads N`. Without it, `threads` keeps its value.
void add_threads_option(CLI::App& command, int& threads);

/// `--device DEVICE`.
void add_device_option(CLI::App& command, std::string& device);

/// `--json`, which also reserves standard output for the result.
void add_json_flag(CLI::App& command, bool& is_wanted);

/// The whole `devices` command.
void add_devices_command(CLI::App& program);

/// `--output-dir DIR`.
void add_output_folder_option(CLI::App& command, std::filesystem::path& folder);

/// `--memory-limit SIZE`.
void add_memory_limit_option(CLI::App& command, uint64_t& bytes);

/// `--seconds S`, `--profile`, `--report FILE.html` and `--json`.
void add_bench_options(CLI::App& command, BenchOptions& options);

/// Adds `--version`, parses the arguments and so runs the chosen command's callback. Returns `exit_success`, or
/// `exit_bad_usage` after saying why. Call it inside `guarded_main`, which deals with what callbacks throw.
int parse_and_dispatch(CLI::App& program, int argc, const char* const* argv);

}  // namespace kiln::cli
