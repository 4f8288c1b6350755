// Kernels written with `Team`, which between them use all of it.
#pragma once

#include "ir/routine.h"
#include "ir/team.h"
#include "passes/lower.h"

namespace kiln::test {

/// For each row of int64s: how often all its elements must be halved together before their sum is below 10, and which
/// of its first four are odd. Lanes exchange values through a buffer and a temporary, in a loop that data ends.
inline Tensor halvings(const Tensor& rows, int64_t lanes) {
  const auto build = [lanes](const Target& target, const std::vector<Tensor>& operands, const Tensor& result) {
    const Tensor& x = operands[0];
    const Expr& length = x.extent(1);
    const Tensor copy = placeholder("copy", int64, x.shape());
    Team team(target, "halvings", x.extent(0), lanes);
    const Expr row = team.number();
    const Tensor sums = team.buffer("sums", int64, lanes);
    const Variable total = team.variable("total", 10);
    const Variable count = team.variable("count", -1, {-1, 64});
    team.for_each("i", length, [&](const Expr& i) { team.store(copy, {row, length - 1 - i}, x[{row, i}] * 2); });
    team.repeat_while(total >= 10, [&] {
      team.for_each("i", length, [&](const Expr& i) { team.store(copy, {row, i}, copy[{row, i}] / 2); });
      team.for_lanes([&](const Expr& lane) {
        const Variable sum = team.variable("sum", 0);
        team.repeat("i", length * lane / lanes, length * (lane + 1) / lanes,
                    [&](const Expr& i) { team.assign(sum, sum + copy[{row, i}]); });
        team.store(sums, {lane}, sum);
      });
      team.assign(total, 0);
      team.repeat("other", 0, lanes, [&](const Expr& other) { team.assign(total, total + sums[{other}]); });
      team.assign(count, count + 1);
    });
    team.store(result, {row, 0}, count);
    const Expr odd = team.test_bits(4, [&](const Expr& i) { return equal(x[{row, i}] % 2, 1); });
    team.when(0 < odd, [&] { team.store(result, {row, 1}, odd); }, [&] { team.store(result, {row, 1}, -1); });
    return std::vector{std::move(team).finish()};
  };
  return make_routine(placeholder("halvings", int64, {rows.extent(0), 2}), {"halvings", "", {rows}, build});
}

inline Array sample_rows() {
  return Array::of_integers({3, 7}, {1, 0, 1, 1, 0, 2, 3, 2, 4, 6, 8, 10, 12, 14, 0, 1001, 0, 0, 0, 0, 0});
}
inline std::vector<int64_t> halvings_of_sample_rows() { return {0, 0b1101, 3, -1, 7, 0b0010}; }

/// The finished kernel of `halvings` for `sample_rows`, whose parameters are the rows, the result and the temporary.
inline Kernel halvings_kernel(const Target& target, int64_t lanes) {
  const Tensor rows = placeholder("rows", int64, {3, 7});
  const Tensor routine = halvings(rows, lanes);
  const Tensor result = placeholder_for(routine);
  const Kernel team = routine.routine().build(target, routine.routine().operands, result).front();
  Computation computation{.output = routine, .team = team};
  for (const Tensor& tensor : {rows, result, team.parameters[0]}) {
    computation.parameters.push_back(computation.bindings.emplace(tensor, dense_binding(tensor)).first->second.buffer);
  }
  return std::get<Kernel>(lower("halvings", computation));
}

inline std::vector<Array> halvings_arguments() {
  return {sample_rows().reshaped({21}), Array(int64, {6}), Array(int64, {21})};
}

}  // namespace kiln::test
