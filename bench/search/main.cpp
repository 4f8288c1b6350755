// Usage: search-benchmark collect|replay MODEL.onnx LOG.jsonl. `bench/run search` does it all.

#include <algorithm>
#include <iostream>
#include <string_view>
#include <vector>

#include "bench/search/benchmark.h"
#include "driver/cli/targets.h"
#include "driver/tuning/layer_task.h"
#include "driver/tuning/plan.h"
#include "graph/onnx/import.h"
#include "runner/exit_status.h"
#include "runtime/cpu.h"

namespace kiln::bench {
namespace {

int run(const std::vector<std::string_view>& arguments) {
  if (arguments.size() != 3 || (arguments[0] != "collect" && arguments[0] != "replay")) {
    std::cerr << "usage: search-benchmark collect|replay MODEL.onnx LOG.jsonl\n";
    return runner::exit_bad_usage;
  }
  Target target = cli::find_target("host");
  target.threads = runtime::default_thread_count();
  std::vector<Layer> layers = tuning::layers_with({}, fuse_model(import_onnx(arguments[1], {}), target), target).fixed;
  std::erase_if(layers,
                [](const Layer& layer) { return tuning::make_task(layer).space.size() < schedules_for_kernel; });
  (arguments[0] == "collect" ? collect : replay)(layers, arguments[2]);
  return runner::exit_success;
}

}  // namespace
}  // namespace kiln::bench

int main(int argc, char** argv) {
  return kiln::runner::guarded_main([&] { return kiln::bench::run({argv + 1, argv + argc}); });
}
