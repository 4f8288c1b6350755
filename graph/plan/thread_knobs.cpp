#include "graph/plan/thread_knobs.h"

#include <algorithm>

namespace kiln {

Target with_tuned_work_groups(Target target, Knobs& knobs) {
  constexpr int64_t least_threads = 16;
  if (target.gpu) {
    int64_t& most = target.gpu->most_threads;
    most = knobs.ask("work_group", doublings_below(most, least_threads), most);
  }
  return target;
}

void limit_cores(Computation& computation, const Explanation& explanation, const Target& cpu, Knobs& knobs) {
  // Each is about ten microseconds of a core's time.
  constexpr int64_t short_flops = 1 << 20;
  constexpr int64_t short_bytes = 1 << 18;
  const int64_t cores = cpu.threads();
  const bool is_short = explanation.flops <= cores * short_flops && explanation.bytes <= cores * short_bytes;
  const auto& loops = computation.schedule[computation.output].loops();
  if (!(is_short || explanation.is_work_a_bound) ||
      std::ranges::count(loops, LoopKind::parallel, &ScheduledLoop::kind) == 0)
    return;
  if (const int64_t wanted = knobs.ask("cores", doublings_below(cores), cores); wanted < cores)
    computation.most_tasks = wanted;
}

}  // namespace kiln
