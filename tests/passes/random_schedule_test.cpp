// No schedule may change a result: seeded random ones, after every pass and as machine code.
#include <algorithm>

#include <fmt/format.h>

#include "ir/traversal.h"
#include "tests/support/compiled_trials.h"
#include "tests/support/random_primitives.h"

namespace kiln::test {
namespace {

int64_t iterations(const ScheduledLoop& loop) { return loop.variable.range().max + 1; }

Index variables_of(const StageSchedule& stage) {
  Index variables;
  for (const ScheduledLoop& loop : stage.loops()) variables.push_back(loop.variable);
  return variables;
}

void transform_randomly(StageSchedule& stage, Random& random) {
  if (stage.loops().empty()) stage.fuse({});
  for (int64_t steps = random.between(0, 4); steps > 0; --steps) {
    const ScheduledLoop first = random.pick(stage.loops());
    const ScheduledLoop second = random.pick(stage.loops());
    if (random.one_in(3) && first.variable != second.variable && first.reduces == second.reduces) {
      stage.fuse({first.variable, second.variable});
    } else {
      stage.split(first.variable, random.pick({1, 2, 3, 4, 4, 8}));
    }
  }
  if (!random.one_in(4)) stage.reorder(random.shuffled(variables_of(stage)));
}

void annotate_randomly(StageSchedule& stage, Random& random) {
  int64_t copies = 1;  // Unrolling and peeling multiply the code.
  for (const ScheduledLoop& loop : std::vector(stage.loops())) {
    if (loop.variable == stage.loops().back().variable && !loop.reduces && iterations(loop) <= 20 &&
        !random.one_in(4)) {
      stage.vectorize(loop.variable);
    } else if (random.one_in(4) && copies * iterations(loop) <= 6) {
      stage.unroll(loop.variable);
      copies *= iterations(loop);
    } else if (random.one_in(4) && !loop.reduces && !stage.attachment()) {
      stage.parallel(loop.variable);
    }
    if (random.one_in(3) && copies <= 3) {
      stage.peel(loop.variable);
      copies *= 3;
    }
  }
}

/// Each stage is inlined, or attached to a loop of the latest stage that was given loops.
void schedule_randomly(Computation& computation, Random& random) {
  std::vector<Tensor> stages = stages_of(computation.output, computation.bindings);
  std::ranges::reverse(stages);
  Tensor host;
  for (const Tensor& tensor : stages) {
    if (host.defined() && !tensor.is_reduction() && random.one_in(3)) continue;
    StageSchedule& stage = computation.schedule[tensor];
    transform_randomly(stage, random);
    if (host.defined()) {
      // Outer loops are the likelier, because they recompute less.
      const Index loops = variables_of(computation.schedule[host]);
      stage.compute_at(host, loops[std::min(random.below(loops.size()), random.below(loops.size()))]);
    }
    annotate_randomly(stage, random);
    if (!host.defined() || !random.one_in(3)) host = tensor;
  }
}

/// A stage that reads a matrix in one of the ways that operators do.
Tensor random_stage(const Tensor& x, Random& random) {
  const Expr& rows = x.extent(0);
  const Expr& columns = x.extent(1);
  const int64_t step = random.between(1, 3);
  const auto map = [](const Shape& shape, const auto& element) {
    return compute(shape, [&](const Index& i) { return element(i[0], i[1]); });
  };
  using At = const Expr&;
  switch (random.below(9)) {
    case 0: return map({columns, rows}, [&](At i, At j) { return x[{j, i}] + 1; });
    case 1: return map({rows + step, columns + 1}, [&](At i, At j) { return x.read_or({i - step, j - 1}, step - 1); });
    case 2: return map(x.shape(), [&](At i, At j) { return x[{i, j}] - x[{rows - 1 - i, max(j - step, 0)}]; });
    case 3: return map({ceil_divide(rows, step), columns}, [&](At i, At j) { return x[{i * step, j}] * 2; });
    case 4: return map({rows, columns * 2}, [&](At i, At j) { return x[{i, j / 2}] + cast(x.type(), j); });
    case 5: return map({columns, rows}, [&](At i, At j) { return x[unflatten(i * rows + j, x.shape())]; });
    case 6: return map(x.shape(), [&](At i, At j) { return x[{i, cast(int64, x[{i, j}]) % columns}]; });
    case 7:
      return reduce(Combiner::max, x.shape(), {step + 1, 2}, [&](const Index& i, const Index& r) {
        const Index place = {i[0] + r[0] - 1, i[1] + r[1]};
        return Term{x[place], in_bounds(place, x.shape())};
      });
    default:
      return reduce(Combiner::sum, {rows, 3}, {columns}, [&](const Index& i, const Index& r) {
        const Index place = {i[0], r[0] + i[1]};
        return Term{x[place], place[1] < columns && x.read_or(place, 0) < 2};
      });
  }
}

Tensor random_pipeline(const Shape& shape, Random& random) {
  Tensor last = placeholder("x", random.one_in(4) ? int32 : float32, shape);
  for (int64_t stages = random.between(1, 3); stages > 0; --stages) last = random_stage(last, random);
  return last;
}

/// Checks one random schedule for each seed. Some are refused, but too many would make the test hollow.
void check_schedules(uint64_t count, const std::function<Trial(Random&)>& make_trial) {
  CompiledTrials compiled;
  uint64_t feasible = 0;
  for (const uint64_t seed : seeds(count)) {
    const std::string label = fmt::format("seed {}", seed);
    SCOPED_TRACE(label);
    Random random(seed);
    Trial trial = make_trial(random);
    schedule_randomly(trial.computation(), random);
    OrRefusal<Kernel> lowered = Refusal{};
    EXPECT_NO_THROW(lowered = trial.lower_checking_passes());
    if (const auto* kernel = std::get_if<Kernel>(&lowered); kernel != nullptr && ++feasible % 2 == 0) {
      compiled.add(trial, *kernel, label);
    }
  }
  EXPECT_GT(feasible, count / 3);
  if (!testing::Test::HasFailure()) compiled.expect_all_to_pass(runnable_targets().back());
}

TEST(RandomSchedules, KeepTheResultOfConvolutions) {
  check_schedules(60, [](Random& random) {
    const Tensor total = define(random_convolution(random, float32, 5));
    const Tensor bias = placeholder("bias", float32, {total.extent(1)});
    const Tensor output = random.one_in(4)
                              ? total
                              : compute(total.shape(), [&](const Index& i) { return max(total[i] + bias[{i[1]}], 0); });
    return Trial(output, with_random_inputs(output, random));
  });
}

TEST(RandomSchedules, KeepTheResultOfPipelines) {
  check_schedules(200, [](Random& random) {
    const Tensor output = random_pipeline({random.between(1, 9), random.between(1, 11)}, random);
    return Trial(output, with_random_inputs(output, random));
  });
}

TEST(RandomSchedules, KeepTheResultWithRunTimeExtents) {
  check_schedules(200, [](Random& random) {
    const Shape shape = {run_time_extent("rows", 7), random.one_in(2) ? run_time_extent("columns", 9) : Expr(5)};
    Arrays extents;
    for (const Expr& extent : loads_in(shape)) {
      const int64_t capacity = extent.range().max;
      extents[extent.tensor()] = Array::of_integers({}, {random.pick({0, 1, 3, capacity - 1, capacity})});
    }
    const Tensor output = random_pipeline(shape, random);
    return Trial(output, with_random_inputs(output, random, extents));
  });
}

}  // namespace
}  // namespace kiln::test
