// What each of `kiln`'s commands does, once its arguments are parsed. Results go to standard output.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "autotune/tune_options.h"
#include "tools/common/bench_report.h"
#include "tools/kiln/model_argument.h"

namespace kiln::cli {

/// One command runs, and it reads only the fields that its options fill.
struct Arguments {
  ModelArgument model;
  InputArguments inputs;
  std::filesystem::path output;
  std::string name;
  bool uses_musl = false;
  std::filesystem::path output_folder = ".";
  bool has_output_folder = false;  ///< Whether the user named it.
  BenchOptions bench;
  std::filesystem::path drawing;  ///< From `--boxes`.
  bool synthetic = false;
  int64_t top = 0;
  bool json = false;
};

void compile_command(const Arguments& arguments);
void run_command(const Arguments& arguments);
void bench_command(const Arguments& arguments);
void inspect_command(const Arguments& arguments);
void emit_command(const Arguments& arguments);
/// Prints a board's target file, or with an empty name lists every target.
void targets_command(const std::string& name, std::ostream& out);

/// Throws `UsageError` if the option names a file that the command reads.
void keep_sources(const ModelArgument& model, const InputArguments& inputs, const std::string& option,
                  const std::filesystem::path& written);
/// Throws `InputError` for a module.
void require_onnx(const ModelArgument& model);
void report_written(const std::filesystem::path& path, const std::string& detail);
void print_top(const runtime::Plan& plan, const std::vector<HostTensor>& outputs, int64_t count,
               const std::vector<std::string>& labels = {});

/// Whether the model is a problem string, a sweep or a file of them.
bool names_problems(const ModelArgument& model);

/// The model, with each of its problems in turn as its path. Throws `InputError` if any is invalid.
std::vector<ModelArgument> each_problem(const ModelArgument& model);

/// For example "gemm_m64_n128", which suits a file and C. `start` replaces the operator's name unless it is empty.
std::string name_in_batch(const ModelArgument& problem, const std::string& start = "");

/// Says so if a key that only gives a run-time value is about to have no effect.
void note_run_time_keys(const ModelArgument& problem);

void run_problems(const Arguments& arguments);
void bench_problems(const Arguments& arguments);
void emit_problems(const Arguments& arguments);

struct VerifyArguments {
  ModelArgument model;
  InputArguments inputs;
  std::vector<std::string> expected;  ///< Each is `[NAME=]FILE`. With none, a reference build gives the answers.
  std::optional<double> tolerance;
};

/// Prints each comparison, and throws `InputError` if one fails.
void verify_command(const VerifyArguments& arguments, std::ostream& out);

struct TuneArguments {
  ModelArgument model;
  InputArguments inputs;
  autotune::TuneOptions options;
  double budget_seconds = 600;
  std::vector<std::string> runners;
  std::optional<std::filesystem::path> report;
};

void tune_command(TuneArguments arguments);

/// "90", "90s", "10m" or "1.5h", in seconds. Throws `UsageError`, as does the next.
double parse_duration(std::string_view option, std::string_view text);

/// "I/N", where I counts from 1.
autotune::TuneOptions::Shard parse_shard(std::string_view text);

struct LogArguments {
  std::vector<std::filesystem::path> logs;
  /// A log that gains the records that it lacks, and keeps all that it has. Without it, they go to `out`.
  std::optional<std::filesystem::path> output;
};

/// A table of kernels for each device and thread count.
void show_logs(const LogArguments& arguments, std::ostream& out);

/// Every record, once.
void merge_logs(const LogArguments& arguments, std::ostream& out);

/// Only the records that compiling uses.
void pick_best_of_logs(const LogArguments& arguments, std::ostream& out);

}  // namespace kiln::cli
