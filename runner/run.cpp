#include "runner/run.h"

#include <iostream>
#include <string>

#include "runner/devices.h"
#include "runner/files.h"
#include "runner/invocation.h"
#include "runner/npy.h"
#include "runner/text.h"

namespace kiln::runner {

std::vector<Tensor> evaluate(const std::shared_ptr<const runtime::Model>& model, const std::vector<Tensor>& inputs,
                             int threads, uint64_t memory_limit) {
  note_unless_real_gpu(*model, std::cerr);
  Invocation invocation(model, inputs, threads, memory_limit);
  invocation.run();
  return invocation.outputs();
}

void save_outputs(const std::vector<Tensor>& outputs, const runtime::Plan& plan, const RunOptions& options,
                  std::ostream& out) {
  make_directory(options.output_directory);
  for (size_t index = 0; index < outputs.size(); ++index) {
    const std::filesystem::path path = options.output_directory / ("output_" + std::to_string(index) + ".npy");
    write_npy(path, outputs[index]);
    out << printable(path.string() + ": " + plan.outputs[index].name + " " + describe(outputs[index])) << '\n';
  }
}

}  // namespace kiln::runner
