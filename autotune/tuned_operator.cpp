// The members of `ir::Operator` that use a tuning log.
#include <filesystem>
#include <iostream>
#include <string>

#include "autotune/log/match_log.h"
#include "autotune/tune.h"
#include "driver/compile.h"
#include "driver/kiln_ir.h"
#include "driver/standalone/standalone.h"
#include "driver/targets.h"
#include "support/files.h"

namespace kiln::ir {

void Operator::tune(const std::string& target, const std::filesystem::path& log, double seconds,
                    const std::string& command) const {
  const Target chosen = find_or_read_target(target);
  const GroupedModel model = as_model(chosen);
  if (log.has_parent_path()) make_directory(log.parent_path());
  const autotune::Budget budget(seconds);
  autotune::Progress progress(seconds, std::cerr, autotune::columns_of_standard_error());
  autotune::RunnerPool pool(
      {command.empty() ? autotune::local_worker_command("kiln-run") : command},
      {.api = gpu_api(chosen), .warn = [&](const std::string& line) { progress.note("warning: " + line); }});
  autotune::tune(model, name_, chosen, {.log = log, .tunes_graph = false}, pool, budget, progress);
}

void Operator::emit(const std::string& target, const std::filesystem::path& folder,
                    const std::filesystem::path& log) const {
  CompileOptions options{find_or_read_target(target)};
  options.kernel_prefix = name_;
  options.packing = Packing::done;
  const Compilation compilation = autotune::compile_with_log(as_model(options.target), options, {log});
  for (const std::string& note : compilation.notes) std::cerr << "note: " << note << '\n';
  standalone::write_files(compilation, {name_, name_, options.target}, folder);
}

}  // namespace kiln::ir
