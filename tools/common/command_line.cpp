#include "tools/common/command_line.h"

#include <charconv>
#include <iostream>
#include <sstream>

#include "support/text.h"
#include "tools/common/devices.h"
#include "tools/common/exit_status.h"
#include "tools/common/standard_output.h"

namespace kiln::cli {
namespace {

/// Unlike `CLI::Range`, refuses NaN and says what it wants in words.
template <typename Number>
CLI::Validator between(Number least, Number most, const std::string& wanted) {
  const auto complaint = [=](const std::string& text) -> std::string {
    Number value = 0;
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    const bool is_valid = error == std::errc() && stop == end && value >= least && value <= most;
    return is_valid ? "" : "'" + text + "' is not " + wanted;
  };
  return {complaint, ""};
}

/// Arguments that nothing took are the better clue: CLI11 would report a misspelt command as a missing one.
std::string describe_misuse(const CLI::App& program, const CLI::ParseError& error) {
  const std::vector<std::string> unexpected = program.remaining(/*recurse=*/true);
  return unexpected.empty() ? error.what() : "unexpected argument '" + unexpected.front() + "'";
}

/// Later versions of CLI11 wrap a footer, whose examples could then not be pasted.
void keep_footer_lines(auto& formatter) {
  if constexpr (requires { formatter.enable_footer_formatting(false); }) formatter.enable_footer_formatting(false);
}

}  // namespace

void add_input_option(CLI::App& command, std::vector<std::string>& arguments, const std::string& file_kinds) {
  command.add_option("-i,--input", arguments, "An input (" + file_kinds + "); unnamed ones go in the model's order")
      ->type_name("[NAME=]FILE");
}

void add_threads_option(CLI::App& command, int& threads) {
  command.add_option("--threads", threads, "How many threads to use (default: one for each core)")
      ->type_name("N")
      ->check(between(0, runtime::max_threads, "a whole number from 0 to " + std::to_string(runtime::max_threads)));
}

void add_device_option(CLI::App& command, std::string& device) {
  command
      .add_option(
          "--device", device,
          "For a GPU target: an entry of `devices`, as opencl:1 or part of its name (default: the first suitable GPU)")
      ->type_name("DEVICE");
}

void add_json_flag(CLI::App& command, bool& is_wanted) {
  command.add_flag("--json", is_wanted, "Print JSON")->each([](const std::string&) { reserve_standard_output(); });
}

void add_devices_command(CLI::App& program) {
  CLI::App& command = *program.add_subcommand("devices", "List this machine's CPU and its OpenCL and CUDA devices");
  const auto json = std::make_shared<bool>();
  add_json_flag(command, *json);
  command.callback([json] { (*json ? print_devices_json : print_devices)(std::cout); });
}

void add_memory_limit_option(CLI::App& command, uint64_t& bytes) {
  command
      .add_option(
          "--memory-limit", bytes,
          "The most memory for tensors whose sizes have no bound, such as 512MB (default: half of what there is)")
      ->type_name("SIZE")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(between<int64_t>(0, INT64_MAX, "a whole number of bytes, KB, MB or GB"));
}

void add_output_folder_option(CLI::App& command, std::filesystem::path& folder) {
  command
      .add_option_function<std::string>(
          "-o,--output-dir", [&](const std::string& directory) { folder = directory; },
          "Where to write output_0.npy, output_1.npy, ... (default: the current directory)")
      ->type_name("DIR");
}

void add_bench_options(CLI::App& command, BenchOptions& options) {
  command
      .add_option("--seconds", options.timing.seconds,
                  "How long to time for (default: " + fixed(options.timing.seconds, 0) + ")")
      ->type_name("S")
      ->check(between(0.0, 86400.0, "a number of seconds from 0 to 86400"));
  command.add_flag("--profile", options.timing.profile, "Also list each kernel and copy with its device and time");
  const auto ask_for_report = [&](const std::string& file) { options.report = file; };
  command.add_option_function<std::string>("--report", ask_for_report, "Profile, and write that as a web page too")
      ->type_name("FILE.html");
  add_json_flag(command, options.json);
}

int parse_and_dispatch(CLI::App& program, int argc, const char* const* argv) {
  program.set_version_flag("--version", program.get_name() + " " + kiln_version(), "Print the version and exit");
  keep_footer_lines(*program.get_formatter());
  try {
    program.parse(argc, argv);
    return exit_success;
  } catch (const CLI::Success& request) {  // For --help or --version.
    std::ostringstream answer;
    program.exit(request, answer);
    std::cout << answer.str() << (answer.str().ends_with('\n') ? "" : "\n");  // CLI11 leaves a footer's line open.
    return exit_success;
  } catch (const CLI::ParseError& error) {
    std::string command = program.get_name();
    for (const CLI::App* chosen : program.get_subcommands()) command += " " + chosen->get_name();
    std::cerr << "error: " << printable(describe_misuse(program, error)) << "\n  see `" << command << " --help`\n";
    return exit_bad_usage;
  }
}

}  // namespace kiln::cli
