// The Reduce operators, ArgMax and ArgMin.

#include "ops/operators/checks.h"
#include "ops/operators/elementwise.h"
#include "ops/operators/families.h"
#include "ops/operators/reducer.h"
#include "ops/operators/views.h"

namespace kiln {
namespace {

/// The axes became an input in opset 18, except for ReduceSum, which led the way.
Reducer read_axes(Call& call, const Tensor& x, int64_t input_since = 18) {
  const Integers axes = call.attribute_or_input("axes", 1, input_since).value_or(Integers());
  const bool empty_means_none = call.opset() >= input_since && call.flag("noop_with_empty_axes");
  const bool takes_all = axes.empty() && !empty_means_none;
  return {x.shape(), takes_all ? axis_range(0, x.rank()) : checked_axes(axes, x.rank()), call.flag("keepdims", true)};
}

Tensor reduce_sum(Call& call) {
  const Tensor x = call.input(0, Types::numbers);
  return read_axes(call, x, 13).reduce(Combiner::sum, x);
}

Tensor reduce_product(Call& call) {
  const Tensor x = call.input(0, Types::numbers);
  return read_axes(call, x).reduce(Combiner::product, x);
}

Tensor reduce_mean(Call& call) {
  const Tensor x = call.input(0, Types::numbers);
  return read_axes(call, x).mean(x);
}

template <Combiner combiner>
Tensor reduce_extreme(Call& call) {
  const Tensor x = call.input(0);
  const Reducer reducer = read_axes(call, x);
  if (!x.type().is_bool()) return reducer.reduce(combiner, x);
  const Tensor extreme = reducer.reduce(combiner, [&](const Index& i) { return cast(uint8, x[i]); });
  return elementwise(extreme, [](const Expr& value) { return cast(boolean, value); });
}

Tensor reduce_l1(Call& call) {
  const Tensor x = call.input(0, Types::numbers);
  return read_axes(call, x).reduce(Combiner::sum, [&](const Index& i) { return abs(x[i]); });
}

Tensor reduce_sum_of_squares(Call& call) {
  const Tensor x = call.input(0, Types::numbers);
  return read_axes(call, x).reduce(Combiner::sum, [&](const Index& i) { return x[i] * x[i]; });
}

Tensor reduce_l2(Call& call) {
  const Tensor x = call.input(0, Types::numbers);
  const Type real = x.type().is_float() ? x.type() : float64;
  const Tensor sum =
      read_axes(call, x).reduce(Combiner::sum, [&](const Index& i) { return power(cast(real, x[i]), 2.0); });
  return elementwise(sum, [&](const Expr& total) { return cast(x.type(), sqrt(total)); });
}

Tensor reduce_log_sum(Call& call) {
  const Tensor x = call.input(0, Types::floats);
  return elementwise(read_axes(call, x).reduce(Combiner::sum, x), [](const Expr& total) { return log(total); });
}

/// Subtracts the maximum so that no exponential overflows, unless it is infinite, which would give NaN.
Tensor reduce_log_sum_exp(Call& call) {
  const Tensor x = call.input(0, Types::floats);
  const Reducer reducer = read_axes(call, x);
  const Tensor shift = elementwise(reducer.reduce(Combiner::max, x),
                                   [](const Expr& peak) { return select(abs(peak) < highest(peak.type()), peak, 0); });
  const Tensor sum =
      reducer.reduce(Combiner::sum, [&](const Index& i) { return exp(x[i] - shift[reducer.result_index(i)]); });
  return compute(sum.shape(), [&](const Index& i) { return log(sum[i]) + shift[i]; });
}

/// Finds the extreme value, and then the first or last position that holds it.
template <Combiner combiner>
Tensor position_of_extreme(Call& call) {
  const Tensor x = call.input(0, Types::numbers);
  const size_t axis = checked_axis(call.attribute("axis", 0), x.rank());
  expect(call, 0 < x.extent(axis), "axis {} is empty", axis);
  const bool takes_last = call.flag("select_last_index");
  const Reducer reducer(x.shape(), {axis}, call.flag("keepdims", true));
  const Tensor extreme = reducer.reduce(combiner, x);
  return reducer.reduce(takes_last ? Combiner::max : Combiner::min, [&](const Index& i) {
    const Expr is_extreme = equal(x[i], extreme[reducer.result_index(i)]) || is_nan(x[i]);
    return select(is_extreme, i[axis], takes_last ? 0 : x.extent(axis) - 1);
  });
}

}  // namespace

std::vector<Operator> reduction_operators() {
  return {
      {"ArgMax", 1, position_of_extreme<Combiner::max>, "A NaN counts as the greatest."},
      {"ArgMin", 1, position_of_extreme<Combiner::min>, "A NaN counts as the least."},
      {"ReduceL1", 1, reduce_l1},
      {"ReduceL2", 1, reduce_l2},
      {"ReduceLogSum", 1, reduce_log_sum, "Floats only."},
      {"ReduceLogSumExp", 1, reduce_log_sum_exp, "Floats only."},
      {"ReduceMax", 1, reduce_extreme<Combiner::max>, "A NaN gives NaN."},
      {"ReduceMean", 1, reduce_mean},
      {"ReduceMin", 1, reduce_extreme<Combiner::min>, "A NaN gives NaN."},
      {"ReduceProd", 1, reduce_product},
      {"ReduceSum", 1, reduce_sum},
      {"ReduceSumSquare", 1, reduce_sum_of_squares},
  };
}

}  // namespace kiln
