// Usage: search-benchmark collect|replay MODEL.onnx LOG.jsonl. `bench/run search` does it all.

#include <algorithm>
#include <iostream>
#include <string_view>
#include <vector>

#include "autotune/search/task.h"
#include "bench/search/benchmark.h"
#include "driver/targets.h"
#include "graph/decisions.h"
#include "graph/onnx/import.h"
#include "graph/pipeline.h"
#include "runtime/cpu.h"
#include "tools/common/exit_status.h"

namespace kiln::bench {
namespace {

int run(const std::vector<std::string_view>& arguments) {
  if (arguments.size() != 3 || (arguments[0] != "collect" && arguments[0] != "replay")) {
    std::cerr << "usage: search-benchmark collect|replay MODEL.onnx LOG.jsonl\n";
    return cli::exit_bad_usage;
  }
  Target target = find_target("host");
  target.cores = runtime::default_thread_count();
  std::vector<Layer> layers = layers_of(group_model(import_onnx(arguments[1], {}), target), target).fixed;
  std::erase_if(layers,
                [](const Layer& layer) { return autotune::make_task(layer).space.size() < schedules_for_kernel; });
  (arguments[0] == "collect" ? collect : replay)(layers, arguments[2]);
  return cli::exit_success;
}

}  // namespace
}  // namespace kiln::bench

int main(int argc, char** argv) {
  return kiln::cli::guarded_main([&] { return kiln::bench::run({argv + 1, argv + argc}); });
}
