#include "driver/problems/roofline.h"

#include <algorithm>
#include <cmath>

#include "graph/program.h"
#include "ir/routine.h"
#include "ir/team.h"
#include "ops/routines/lanes.h"

namespace kiln::problems {
namespace {

/// Enough work-groups for the largest GPUs, whatever size the target assumes.
constexpr int64_t gpu_teams = 4096;

/// A kernel whose every lane has some vectors of totals, which it starts from its input and stores in the end.
struct Probe {
  Type type;
  int64_t teams = 1;
  int64_t lanes = 1;
  int64_t width = 1;  ///< Of a vector.
  int64_t vectors = 1;
  int64_t read_elements = 0;
  int64_t written_elements = 0;

  struct Lane {
    Team& team;
    Expr number;
    Tensor totals;
    Tensor input;
    Tensor output;
  };

  void for_vector(Team& team, const Team::LoopBody& body) const {
    team.repeat("element", 0, width, body, LoopKind::vectorized);
  }

  [[nodiscard]] Graph graph(const std::function<void(const Lane&)>& work) const {
    const int64_t held = vectors * width;
    const auto build = [=, *this](const Target& target, const std::vector<Tensor>& operands, const Tensor& result) {
      Team team(target, "probe", teams, lanes);
      team.for_lanes([&](const Expr& lane) {
        const Tensor totals = team.buffer("totals", type, held);
        const Expr sink = written_elements + (team.number() * lanes + lane) * held;
        for (int64_t start = 0; start < held; start += width)
          for_vector(team, [&](const Expr& i) { team.store(totals, {start + i}, operands[0][{start + i}]); });
        work({team, lane, totals, operands[0], result});
        for (int64_t start = 0; start < held; start += width)
          for_vector(team, [&](const Expr& i) { team.store(result, {sink + start + i}, totals[{start + i}]); });
      });
      return std::vector{std::move(team).finish()};
    };
    GraphBuilder builder;
    const Tensor input = builder.add_input("input", placeholder("input", type, {std::max(read_elements, held + 2)}));
    const Tensor like = placeholder("output", type, {written_elements + teams * lanes * held});
    const Definition definition{.outputs = {make_routine(like, {"probe", "", {input}, build})}};
    builder.add_output("output", builder.add(definition, {"probe", "probe"}).front());
    return std::move(builder).finish();
  }
};

double time_of(const Graph& graph, const Target& target, const Roofline::Timer& timer) {
  const Compilation compilation = compile_program(make_program(graph, target), {target});
  const runner::BenchResult result = timer(compilation.contents);
  // Whatever else the machine does can only slow a probe down.
  if (!result.profile) return result.min_ms;
  const auto& steps = compilation.contents.steps;
  return result.profile->step_ms.at(std::ranges::find(steps, abi::StepKind::launch, &ModuleContents::Step::kind) -
                                    steps.begin());
}

}  // namespace

double Roofline::peak_gflops(Type type) {
  if (const auto known = peaks_.find(type.bytes()); known != peaks_.end()) return known->second;
  const bool is_gpu = target_.gpu.has_value();
  const Probe probe{.type = type,
                    .teams = is_gpu ? gpu_teams : 16 * target_.threads,
                    .lanes = team_lanes(target_),
                    .width = is_gpu ? 1 : target_.lanes(type),
                    .vectors = is_gpu ? 16 : target_.vector_registers * 3 / 4};
  const int64_t steps = is_gpu ? 256 : 16384;
  const int64_t held = probe.vectors * probe.width;
  const Graph graph = probe.graph([&](const Probe::Lane& lane) {
    const Expr factor = lane.team.let("factor", lane.input[{held}]);
    const Expr addend = lane.team.let("addend", lane.input[{held + 1}]);
    lane.team.repeat("step", 0, steps, [&](const Expr&) {
      for (int64_t start = 0; start < held; start += probe.width) {
        probe.for_vector(lane.team, [&](const Expr& i) {
          lane.team.store(lane.totals, {start + i}, fma(lane.totals[{start + i}], factor, addend));
        });
      }
    });
  });
  const auto flops = static_cast<double>(2 * probe.teams * probe.lanes * held * steps);
  return peaks_[type.bytes()] = flops / (time_of(graph, target_, timer_) * 1e6);
}

double Roofline::streaming_ms(const Work& work) const {
  // Passes over a small amount are repeated, so that the cost of a call does not pass for a limit of the memory.
  constexpr double least_bytes = 1 << 24;
  constexpr int64_t vectors = 8;
  if (work.distinct_bytes == 0) return 0;
  const bool is_gpu = target_.gpu.has_value();
  Probe probe{
      .type = float32, .lanes = team_lanes(target_), .width = is_gpu ? 4 : target_.lanes(float32), .vectors = vectors};
  const auto step_bytes = static_cast<double>(probe.lanes * vectors * probe.width * float32.bytes());
  const auto all_steps = static_cast<int64_t>(std::ceil(work.distinct_bytes / step_bytes));
  probe.teams = std::min(is_gpu ? gpu_teams : target_.threads, all_steps);
  const int64_t steps = ceil_divide(all_steps, probe.teams);
  const double bytes = step_bytes * static_cast<double>(steps * probe.teams);
  const auto passes = is_gpu ? 1 : static_cast<int64_t>(std::ceil(least_bytes / bytes));

  double least_ms = HUGE_VAL;
  const int64_t written_vectors = std::lround(vectors * work.written_bytes / work.distinct_bytes);
  for (int64_t streams = 1; streams <= vectors; streams *= 2) {
    const int64_t run = vectors / streams;
    if (written_vectors % run != 0) continue;
    const int64_t length = probe.teams * steps * run * probe.lanes * probe.width;
    const int64_t written_streams = written_vectors / run;
    probe.read_elements = (streams - written_streams) * length;
    probe.written_elements = written_streams * length;
    const Graph graph = probe.graph([&](const Probe::Lane& lane) {
      const auto move = [&](const Expr& step, int64_t vector, const Expr& i) {
        const int64_t stream = vector / run;
        const Expr place = ((lane.team.number() * steps + step) * run + vector % run) * probe.lanes + lane.number;
        const Expr offset = stream * length + place * probe.width + i;
        const Expr own = vector * probe.width + i;
        if (stream < written_streams) {
          lane.team.store(lane.output, {offset}, lane.output[{offset}] + lane.totals[{own}]);
        } else {
          lane.team.store(lane.totals, {own}, lane.totals[{own}] + lane.input[{offset - probe.written_elements}]);
        }
      };
      lane.team.repeat("pass", 0, passes, [&](const Expr&) {
        lane.team.repeat("step", 0, steps, [&](const Expr& step) {
          for (int64_t vector = 0; vector < vectors; ++vector)
            probe.for_vector(lane.team, [&](const Expr& i) { move(step, vector, i); });
        });
      });
    });
    least_ms = std::min(least_ms, time_of(graph, target_, timer_));
  }
  return least_ms * work.distinct_bytes / (bytes * static_cast<double>(passes));
}

Floor Roofline::floor_of(const Work& work) {
  return {work.flops > 0 ? work.flops / (peak_gflops(work.type) * 1e6) : 0, streaming_ms(work)};
}

}  // namespace kiln::problems
