#include "ops/implementations/pixel_runs.h"

#include <algorithm>

#include "ops/implementations/tiling.h"
#include "ops/indexing.h"

namespace kiln {
namespace {

constexpr int64_t most_pixels = 16;
/// This many independent accumulators hide the arithmetic's latency. More only add streams for the prefetcher to
/// follow.
constexpr int64_t enough_pixels = 8;
/// In a band, so that few are fetched again for the next.
constexpr int64_t enough_lines = 8;

}  // namespace

std::vector<Knob> window_knobs(const Window& window, const Workload& workload) {
  // Beside the accumulators, the registers hold a row of weights and the inputs that neighbouring windows still need.
  const WindowAxis& along = window.back();
  const int64_t spare = workload.target.vector_registers - 2 * std::min(along.size, most_unrolled_window) - 1;
  const int64_t widest = std::clamp<int64_t>(spare, 2, enough_pixels);
  const int64_t outputs = workload.expected(along.outputs);
  const int64_t pixels = ceil_divide(outputs, ceil_divide(outputs, widest));
  std::vector<Knob> knobs = {{"pixels", counts_up_to(std::min(most_pixels, outputs)), pixels}};
  if (window.size() == 1 || workload.is_one_row) {
    knobs.push_back({"channels_first", {0, 1}, 0});
    return knobs;
  }
  const WindowAxis& down = window.end()[-2];
  const Tensor& input = workload.primitive.operands[0];
  const int64_t line_bytes = workload.expected(input.shape().back()) * input.capacity(1) * input.type().bytes();
  const bool do_lines_outgrow_l1 = down.size > down.stride && 2 * down.size * line_bytes > workload.target.l1_bytes;
  const int64_t lines = workload.expected(down.outputs);
  const int64_t band = ceil_divide(lines, round_up(ceil_divide(lines, enough_lines), workload.target.threads()));
  knobs.push_back({"channels_first", {0, 1}, do_lines_outgrow_l1 ? 1 : 0});
  knobs.push_back({"band", doublings_up_to(lines, band), band});
  return knobs;
}

Expr schedule_runs(Schedule& schedule, const Tensor& output, const Window& window, int64_t lanes, bool is_one_row,
                   const KnobValues& knobs) {
  StageSchedule& outer = schedule[output];
  const Index& axes = output.stage().axes;
  const auto [vector, lane] = outer.split(axes[1], lanes);
  const auto [run, pixel] = outer.split(axes.back(), knobs.at("pixels"));
  const Index images = is_one_row ? Index{} : Index{axes[0]};
  const Index lines = is_one_row ? Index{} : Index(axes.begin() + 2, axes.end() - 1);
  Index tasks = join(images, lines, {run});
  Index in_task = {vector};
  if (knobs.at("channels_first") == 0) {
    outer.peel(vector);
  } else if (lines.empty()) {
    outer.peel(vector);
    tasks = join(images, {vector});
    in_task = {run};
  } else {
    const auto [band, line] = outer.split(lines.back(), knobs.at("band"));
    const auto channels = outer.split(vector, ceil_divide(cache_line_bytes, lanes * output.type().bytes()));
    peel_parts(outer, channels);
    tasks = join(images, all_but(lines, 1), {band, channels.outer});
    in_task = {line, run, channels.inner};
  }
  outer.reorder(join(tasks, in_task, {pixel, lane}));
  outer.peel(run);
  outer.unroll(pixel);
  outer.vectorize(lane);
  if (!is_one_row && is_worth_threads(output.element_capacity() / lanes * volume(tap_extents(window)).range().max)) {
    for (const Expr& loop : tasks) outer.parallel(loop);
  }
  return in_task.back();
}

}  // namespace kiln
