// kiln-run: runs and times compiled modules on a machine that has no compiler.
#include <iostream>
#include <string>
#include <vector>

#include "runner/bench.h"
#include "runner/command_line.h"
#include "runner/exit_status.h"
#include "runner/inputs.h"
#include "runner/run.h"
#include "runner/worker/supervisor.h"
#include "runtime/model.h"

namespace kiln::runner {
namespace {

constexpr const char* examples = R"(Examples:
  kiln-run run model.kiln --input image.npy --output-dir out
  kiln-run bench model.kiln --threads 2 --profile
  kiln-run devices

Make a module with `kiln compile model.onnx -o model.kiln`. It holds native code: run only modules that you trust.
Exit status: 0 success, 1 bad input or a failed check, 2 bad usage, 70 a bug in Kiln.)";

struct Arguments {
  std::string module;
  std::vector<std::string> inputs;
  int threads = 0;
  std::string device;
  RunOptions run;
  BenchOptions bench;
};

CLI::App& add_command(CLI::App& program, const std::string& name, const std::string& purpose, Arguments& arguments) {
  CLI::App& command = *program.add_subcommand(name, purpose);
  command.add_option("MODULE", arguments.module, "A .kiln file")->type_name("")->required();
  add_input_option(command, arguments.inputs, ".npy");
  add_threads_option(command, arguments.threads);
  add_device_option(command, arguments.device);
  return command;
}

int run_program(int argc, const char* const* argv) {
  CLI::App program("Runs and times models that Kiln has compiled.", "kiln-run");
  program.require_subcommand(1)->footer(examples);
  Arguments arguments;

  CLI::App& run_command = add_command(program, "run", "Run a module once and write its outputs", arguments);
  add_run_options(run_command, arguments.run);
  run_command.callback([&] {
    const auto model = runtime::Model::load(arguments.module, arguments.device);
    const auto inputs = match_inputs(model->plan().inputs, read_npy_inputs(arguments.inputs), MissingInputs::refuse);
    const auto outputs = evaluate(model, inputs, arguments.threads, arguments.run.memory_limit);
    save_outputs(outputs, model->plan(), arguments.run, std::cout);
  });

  CLI::App& bench_command = add_command(program, "bench", "Time a module; inputs not given are made up", arguments);
  add_bench_options(bench_command, arguments.bench);
  bench_command.callback([&] {
    const auto model = runtime::Model::load(arguments.module, arguments.device);
    const auto inputs =
        match_inputs(model->plan().inputs, read_npy_inputs(arguments.inputs), MissingInputs::synthesize);
    const BenchResult result = time_model(model, inputs, arguments.threads, arguments.bench);
    present(result, model->plan(), arguments.module, arguments.bench, std::cout);
  });

  add_devices_command(program);
  program.add_subcommand("worker", worker_purpose)->callback(supervise_worker);
  return parse_and_dispatch(program, argc, argv);
}

}  // namespace
}  // namespace kiln::runner

int main(int argc, char** argv) {
  return kiln::runner::guarded_main([&] { return kiln::runner::run_program(argc, argv); });
}
