// Kernels written with `WorkGroup`, which between them use all of it.
#pragma once

#include "ir/array.h"
#include "ir/routine.h"
#include "ir/work_group.h"
#include "passes/lower.h"

namespace kiln::test {

/// For each row of int64s: how often all its elements must be halved together before their sum is below 10, and which
/// of its first four are odd. Lanes exchange values through a buffer and a temporary, in a loop that data ends.
inline Tensor halvings(const Tensor& rows, int64_t threads) {
  const auto build = [threads](const Target& target, const std::vector<Tensor>& operands, const Tensor& result) {
    const Tensor& x = operands[0];
    const Expr& length = x.extent(1);
    const Tensor copy = placeholder("copy", int64, x.shape());
    WorkGroup work_group(target, "halvings", x.extent(0), threads);
    const Expr row = work_group.number();
    const Tensor sums = work_group.buffer("sums", int64, threads);
    const Variable total = work_group.variable("total", 10);
    const Variable count = work_group.variable("count", -1, {-1, 64});
    work_group.for_each("i", length,
                        [&](const Expr& i) { work_group.store(copy, {row, length - 1 - i}, x[{row, i}] * 2); });
    work_group.repeat_while(total >= 10, [&] {
      work_group.for_each("i", length, [&](const Expr& i) { work_group.store(copy, {row, i}, copy[{row, i}] / 2); });
      work_group.for_threads([&](const Expr& thread) {
        const Variable sum = work_group.variable("sum", 0);
        work_group.repeat("i", length * thread / threads, length * (thread + 1) / threads,
                          [&](const Expr& i) { work_group.assign(sum, sum + copy[{row, i}]); });
        work_group.store(sums, {thread}, sum);
      });
      work_group.assign(total, 0);
      work_group.repeat("other", 0, threads,
                        [&](const Expr& other) { work_group.assign(total, total + sums[{other}]); });
      work_group.assign(count, count + 1);
    });
    work_group.store(result, {row, 0}, count);
    const Expr odd = work_group.test_bits(4, [&](const Expr& i) { return equal(x[{row, i}] % 2, 1); });
    work_group.when(
        0 < odd, [&] { work_group.store(result, {row, 1}, odd); }, [&] { work_group.store(result, {row, 1}, -1); });
    return std::vector{std::move(work_group).finish()};
  };
  return make_routine(placeholder("halvings", int64, {rows.extent(0), 2}),
                      {"halvings", {rows}, KernelBuilder::unique(build)});
}

inline Array sample_rows() {
  return Array::of_integers({3, 7}, {1, 0, 1, 1, 0, 2, 3, 2, 4, 6, 8, 10, 12, 14, 0, 1001, 0, 0, 0, 0, 0});
}
inline std::vector<int64_t> halvings_of_sample_rows() { return {0, 0b1101, 3, -1, 7, 0b0010}; }

/// The finished kernel of `halvings` for `sample_rows`, whose parameters are the rows, the result and the temporary.
inline Kernel halvings_kernel(const Target& target, int64_t threads) {
  const Tensor rows = placeholder("rows", int64, {3, 7});
  const Tensor routine = halvings(rows, threads);
  const Tensor result = placeholder_for(routine);
  Knobs defaults;
  const Kernel work_group = routine.routine().build(target, routine.routine().operands, result, defaults).front();
  Computation computation{.output = routine, .routine_kernel = work_group};
  for (const Tensor& tensor : {rows, result, work_group.parameters[0]}) {
    computation.parameters.push_back(computation.bindings.emplace(tensor, dense_binding(tensor)).first->second.buffer);
  }
  return std::get<Kernel>(lower("halvings", computation));
}

inline std::vector<Array> halvings_arguments() {
  return {sample_rows().reshaped({21}), Array(int64, {6}), Array(int64, {21})};
}

}  // namespace kiln::test
