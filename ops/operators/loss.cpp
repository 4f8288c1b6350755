// Classification losses, for models that score their own predictions.

#include "ir/printer.h"

#include <fmt/format.h>
#include "ops/indexing.h"
#include "ops/operators/checks.h"
#include "ops/operators/families.h"
#include "ops/operators/reducer.h"
#include "ops/operators/views.h"

namespace kiln {
namespace {

Tensor scores_input(Call& call) {
  Tensor scores = call.input(0, Types::floats);
  expect(scores.rank() >= 2, "the input is {}, but needs batch and class dimensions", describe(scores));
  return scores;
}

Tensor negative_log_likelihood(Call& call, const Tensor& scores) {
  const Expr& classes = scores.extent(1);
  const Shape shape = join({scores.extent(0)}, tail(scores.shape(), 2));
  const Tensor targets = shaped_input(call, 1, call.input(1, Types::indices).type(), shape);
  const Tensor weights = call.has_input(2)
                             ? shaped_input(call, 2, scores.type(), {classes})
                             : compute({classes}, [&](const Index&) { return constant(scores.type(), 1); });
  const std::optional<int64_t> ignored = call.optional_attribute<int64_t>("ignore_index");
  const auto target = [&](const Index& i) { return cast(int64, targets[i]); };
  const auto is_ignored = [&](const Index& i) { return ignored ? equal(target(i), *ignored) : truth(false); };
  require_everywhere(
      call, shape, [&](const Index& i) { return is_ignored(i) || in_bounds({target(i)}, {classes}); },
      fmt::format("a target is not one of the classes of {}", describe(scores)), "check the targets and ignore_index");

  const auto chosen = [&](const Index& i) { return clamp(target(i), 0, classes.range().max); };
  const auto weight = [&](const Index& i) { return select(is_ignored(i), 0, weights.read_or({chosen(i)}, 0)); };
  Tensor losses = compute(shape, [&](const Index& i) {
    return select(is_ignored(i), 0, -scores.read_or(join({i[0], chosen(i)}, tail(i, 1)), 0) * weight(i));
  });
  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const Reducer everything(shape, axis_range(0, shape.size()), false);
  Tensor sum = everything.reduce(Combiner::sum, losses);
  if (reduction == "sum") return sum;
  const Tensor total_weight = everything.reduce(Combiner::sum, weight);
  return compute({}, [&](const Index& i) { return sum[i] / total_weight[i]; });
}

Tensor likelihood_loss(Call& call) { return negative_log_likelihood(call, scores_input(call)); }

std::vector<Tensor> cross_entropy_loss(Call& call) {
  const Tensor logarithms = call.use("LogSoftmax", {scores_input(call)}, {{"axis", int64_t{1}}});
  return {negative_log_likelihood(call, logarithms), logarithms};
}

}  // namespace

std::vector<Operator> loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", 12, likelihood_loss},
      {"SoftmaxCrossEntropyLoss", 12, cross_entropy_loss},
  };
}

}  // namespace kiln
