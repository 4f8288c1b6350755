#include "tools/kiln/commands.h"

#include <fmt/format.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include <system_error>
#include "driver/inputs/conversion.h"
#include "driver/module_writer.h"
#include "driver/run/detection.h"
#include "driver/standalone/application_folder.h"
#include "driver/standalone/runtime_files.h"
#include "graph/onnx/import.h"
#include "ir/target/boards.h"
#include "ir/target/named_targets.h"
#include "runtime/error.h"
#include "support/files.h"
#include "support/text.h"
#include "tools/kiln/inspect.h"
#include "tools/kiln/top.h"

namespace kiln::cli {
namespace {

/// The module's bytes, with none of its code loaded: it may be for another machine.
runtime::Mapping image_of(const ModelArgument& model) {
  if (!is_module(model.path)) return module_image(compile_with_notes(model, compile_options(model)).contents);
  refuse_compile_options(model);
  if (model.run.threads > 0) refuse_for_module("--threads", model.path);
  return runtime::read_image(model.path);
}

void inspect(const ModelArgument& model, bool as_json, std::ostream& out) try {
  const runtime::Mapping image = image_of(model);
  (as_json ? print_inspection_json : print_inspection)(runtime::read_plan(image), out);
} catch (const runtime::Error& error) {
  throw error.within(model.path);
}

void inspect_batch(const Arguments& arguments) {
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const ModelArgument& problem : each_problem(arguments.model)) {
    std::ostringstream text;
    inspect(problem, arguments.json, text);
    if (arguments.json) {
      list.emplace_back(nlohmann::ordered_json{{"problem", problem.path.string()}})
          .update(nlohmann::ordered_json::parse(text.str()));
    } else {
      std::cout << problem.path.string() << '\n' << text.str() << '\n';
    }
  }
  if (arguments.json) std::cout << list.dump(2) << '\n';
}

/// A name too many, such as a background's, would give every class its neighbour's.
void check_labels_of_classifier(const runtime::Plan& plan, const std::vector<std::string>& labels) {
  if (labels.empty() || plan.outputs.size() != 1 || is_detector(plan)) return;
  const std::vector<int64_t>& shape = plan.outputs.front().shape;
  if (shape.size() != 2 || shape[0] != 1 || shape[1] < 2 || shape[1] == std::ssize(labels)) return;
  throw InputError(
      fmt::format("--labels: the output has scores for {} classes, but {} are named", shape[1], labels.size()),
      "give a name for every class, with the background if the model has one");
}

}  // namespace

void require_onnx(const ModelArgument& model) {
  if (is_module(model.path)) {
    throw InputError(fmt::format("{}: a .kiln module is already compiled", model.path.string()), "give the .onnx file");
  }
}

void keep_sources(const ModelArgument& model, const InputArguments& inputs, const std::string& option,
                  const std::filesystem::path& written) {
  refuse_to_overwrite(option, written, model.users_path(), "the model itself");
  // Most runs replace a module or nothing, and need not read the model for this.
  if (std::error_code ignored; is_regular_file(written, ignored) && !is_module(written)) {
    for (const std::filesystem::path& file : external_files_of(model.users_path()))
      refuse_to_overwrite(option, written, file, "the model's weights");
  }
  if (model.calibration) {
    for (const std::filesystem::path& file : SampleFiles::in(*model.calibration, "--calibrate").files)
      refuse_to_overwrite(option, written, file, "a sample");
  }
  refuse_to_overwrite(option, written, model.log.path, "the log");
  for (const InputArgument& constant : model.constants) refuse_to_overwrite(option, written, constant.path, "an input");
  for (const std::string& input : inputs.files)
    refuse_to_overwrite(option, written, parse_input_argument(input).path, "an input");
}

void report_written(const std::filesystem::path& path, const std::string& detail) {
  std::cerr << fmt::format("wrote {}: {}\n", printable(path.string()), detail);
}

void print_top(const runtime::Plan& plan, const std::vector<HostTensor>& outputs, int64_t count,
               const std::vector<std::string>& labels) {
  for (size_t index = 0; index < plan.outputs.size(); ++index) {
    const Array output = to_array(outputs[index]);
    const bool is_named = output.size() == std::ssize(labels);
    std::vector<Table::Column> columns = {{"index", Table::Align::right},
                                          {plan.outputs[index].name, Table::Align::right}};
    if (is_named) columns.push_back({"class"});
    Table table(std::move(columns));
    for (const RankedElement& element : largest_elements(output, count)) {
      std::vector<std::string> cells = {std::to_string(element.index), fmt::format("{:.6g}", element.value)};
      if (is_named) cells.push_back(labels[element.index]);
      table.add_row(std::move(cells));
    }
    std::cout << '\n';
    table.print(std::cout);
  }
}

void compile_command(const Arguments& arguments) {
  if (problems::is_batch(arguments.model.path)) {
    throw InputError(fmt::format("{}: a module holds one problem", arguments.model.path.string()),
                     "compile each by its own string, or use `kiln emit`");
  }
  if (problems::is_problem(arguments.model.path)) note_run_time_keys(arguments.model);
  require_onnx(arguments.model);
  keep_sources(arguments.model, arguments.inputs, "--output", arguments.output);
  refuse_picture_options_in_module(arguments.model, arguments.inputs.picture);
  CompileOptions options = compile_options(arguments.model);
  options.import.drops_frozen_inputs = true;
  read_onnx_inputs(arguments.model, arguments.inputs, options);
  const Compilation compilation = compile_with_notes(arguments.model, options);
  check_labels_of_classifier(compilation.contents, arguments.model.camera.labels);
  write_module(compilation.contents, arguments.output);
  report_written(arguments.output,
                 fmt::format("{}, {} step(s) for {}, scheduled for {} thread(s)",
                             describe_bytes(module_size(compilation.contents)), compilation.contents.steps.size(),
                             options.target.name, options.target.threads()));
}

void bench_command(const Arguments& arguments) {
  keep_sources(arguments.model, arguments.inputs, "--report", arguments.bench.report);
  auto [model, inputs] = load(arguments.model, arguments.inputs);
  BenchResult result = model->time(match_inputs(model->plan().inputs, std::move(inputs), MissingInputs::synthesize),
                                   arguments.bench.timing_for_report());
  add_peak(result, arguments.model, model->plan());
  present(result, model->plan(), arguments.model.path, arguments.bench, std::cout);
}

void inspect_command(const Arguments& arguments) {
  if (problems::is_batch(arguments.model.path)) {
    inspect_batch(arguments);
  } else {
    inspect(arguments.model, arguments.json, std::cout);
  }
}

void targets_command(const std::string& name, std::ostream& out) {
  if (!name.empty()) {
    const Board* board = find_board(name);
    if (board == nullptr) throw UsageError(fmt::format("there is no board '{}'", name), "`kiln targets` lists them");
    out << target_file_of(*board);
    return;
  }
  out << "CPUs and GPUs: " << target_names() << "\n\nBoards:\n";
  for (const Board& board : boards())
    out << fmt::format("  {:<12} {:<37} {} x {}\n", board.name, board.description, board.cores, board.core);
  out << "\nKiln does not use a board's NPU or deep-learning accelerator.\n"
         "`kiln targets BOARD` prints a target file that you can change and give to --target.\n";
}

void emit_command(const Arguments& arguments) {
  require_onnx(arguments.model);
  const std::string model_name =
      arguments.name.empty() ? standalone::c_name(arguments.model.users_path().stem().string()) : arguments.name;
  if (arguments.name.empty() && model_name.find_first_not_of('_') == std::string::npos) {
    throw UsageError(fmt::format("{}: its name has no letter or digit that C allows", arguments.model.path.string()),
                     "choose one with --name");
  }
  CompileOptions options = compile_options(arguments.model);
  options.keep_listings = true;
  const Compilation compilation = compile_with_notes(arguments.model, options);
  make_directory(arguments.output);
  standalone::require_replaceable_runtime(arguments.output);
  std::vector<std::string> names =
      standalone::write_application_folder(compilation.contents, model_name, arguments.output);
  if (standalone::write_runtime({compilation.contents.architecture, arguments.uses_musl}, arguments.output))
    names.emplace_back(standalone::runtime_folder);
  const auto write = [&](const std::string& name, const auto& content) {
    write_file(arguments.output / name, content);
    names.push_back(name);
  };

  const runtime::GpuPlan& gpu = compilation.contents.gpu;
  if (gpu.device != abi::Device::cpu) write(gpu.device == abi::Device::cuda ? "kernels.cu" : "kernels.cl", gpu.source);
  if (!compilation.cpu_kernels.empty()) {
    write("kernels.o", compilation.listings.object);
    write("kernels.ll", compilation.listings.llvm_ir);
    write("kernels.s", compilation.listings.assembly);
    write("kernels.h", compilation.listings.header);
  }
  report_written(arguments.output, joined(names, ", "));
}

}  // namespace kiln::cli
