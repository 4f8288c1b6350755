// What each of `kiln`'s commands does, once its arguments are parsed. Results go to standard output.
#pragma once

#include <cstdint>
#include <filesystem>

#include "driver/cli/boxes.h"
#include "driver/cli/model_argument.h"
#include "runner/bench.h"
#include "runner/run.h"

namespace kiln::cli {

/// One command runs, and it reads only the fields that its options fill.
struct Arguments {
  ModelArgument model;
  InputArguments inputs;
  std::filesystem::path output;
  std::string name;
  runner::RunOptions run;
  runner::BenchOptions bench;
  BoxOptions boxes;
  bool synthetic = false;
  int64_t top = 0;
  bool json = false;
};

void compile_command(const Arguments& arguments);
void run_command(const Arguments& arguments);
void bench_command(const Arguments& arguments);
void inspect_command(const Arguments& arguments);
void emit_command(const Arguments& arguments);

/// Throws `UsageError` if the option names a file that the command reads.
void refuse_to_overwrite(const Arguments& arguments, std::string_view option, const std::filesystem::path& written);
void report_written(const std::filesystem::path& path, const std::string& detail);
void print_top(const runtime::Plan& plan, const std::vector<runner::Tensor>& outputs, int64_t count);

}  // namespace kiln::cli
