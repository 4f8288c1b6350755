#include "passes/outline_tasks.h"

#include <algorithm>

#include <functional>
#include <utility>
#include "ir/traversal.h"

namespace kiln {
namespace {

/// Enough for a few threads to finish together, and so few that the empty ones of a small run cost nothing.
constexpr int64_t most_even_tasks = 64;

struct ParallelLoops {
  Index variables;
  Shape capacities;
  Shape extents;
};

ParallelLoops parallel_loops(const Stmt& body) {
  ParallelLoops loops;
  visit(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::parallel || std::ranges::count(loops.variables, loop->variable) > 0)
      return;
    loops.variables.push_back(loop->variable);
    loops.capacities.emplace_back(loop->variable.range().max + 1);
    loops.extents.push_back(loop->end);
  });
  return loops;
}

/// Gives each parallel loop the bounds that `bounds` has for it.
Stmt bounded(const Stmt& body, const std::function<std::pair<Expr, Expr>(const For&)>& bounds) {
  return rewrite(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::parallel) return stmt;
    const auto [begin, end] = bounds(*loop);
    return make(For{loop->variable, begin, end, LoopKind::serial, loop->peel, loop->body});
  });
}

Stmt one_iteration(const Stmt& body, const ParallelLoops& loops, const Expr& task) {
  const Substitution iterations = pair_up(loops.variables, unflatten(task, loops.capacities));
  return bounded(body, [&](const For& loop) {
    const Expr& iteration = iterations.at(loop.variable);
    return std::pair(iteration, min(iteration + 1, loop.end));
  });
}

/// The innermost parallel loop runs through the share's iterations, so that only the others need a division.
Stmt even_share(const Stmt& body, const ParallelLoops& loops, const Expr& task, int64_t tasks) {
  if (const auto* guard = body.as<If>()) return make(If{guard->condition, even_share(guard->body, loops, task, tasks)});
  const Expr first = task * volume(loops.extents) / tasks;
  const Expr end = (task + 1) * volume(loops.extents) / tasks;
  const Expr& length = loops.extents.back();
  const Shape outer(loops.extents.begin(), loops.extents.end() - 1);
  const Expr run = axis("run", volume(outer));
  const Index digits = unflatten(run, outer);

  Substitution passed;
  for (size_t k = 0; k < loops.variables.size(); ++k)
    passed.emplace(loops.variables[k] < loops.extents[k], truth(true));
  const Stmt runs = bounded(substitute(body, passed), [&](const For& loop) {
    const auto k = static_cast<size_t>(std::ranges::find(loops.variables, loop.variable) - loops.variables.begin());
    if (k == outer.size()) return std::pair(max(first - run * length, 0), min(end - run * length, length));
    const Expr digit = min(digits[k], loop.variable.range().max);
    return std::pair(digit, digit + 1);
  });
  return make(If{first < end, make(For{.variable = run,
                                       .begin = first / length,
                                       .end = min(max(end - 1, 0) / length, run.range().max) + 1,
                                       .body = runs})});
}

}  // namespace

Kernel outline_tasks(const Kernel& kernel, bool shares_evenly, std::optional<int64_t> most_tasks) {
  const ParallelLoops loops = parallel_loops(kernel.body);
  const bool is_even = shares_evenly && !loops.variables.empty() && (most_tasks || loops.extents != loops.capacities);
  Kernel outlined = kernel;
  outlined.tasks = volume(loops.capacities).range().max;
  if (is_even) outlined.tasks = std::min(outlined.tasks, most_tasks.value_or(most_even_tasks));
  outlined.task = axis("task", outlined.tasks);
  outlined.body = is_even ? even_share(kernel.body, loops, outlined.task, outlined.tasks)
                          : one_iteration(kernel.body, loops, outlined.task);
  return outlined;
}

}  // namespace kiln
