// Every implementation, under any knobs, and the generic schedule must agree with the plain definition.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "ops/generic_schedule.h"
#include "ops/implementation.h"
#include "tests/support/compiled_trials.h"
#include "tests/support/random_primitives.h"

namespace kiln::test {
namespace {

/// Plain, channels-last, or in smaller blocks, perhaps with gaps.
Layout random_layout(const Tensor& value, Random& random) {
  if (value.rank() < 3 || random.one_in(5)) return {};
  const int64_t channels = value.capacity(1);
  const int64_t block = random.one_in(2) ? channels : std::gcd(channels, random.pick({6, 16}));
  return block == 1 ? Layout{} : Layout{block, random.pick({0, 0, 3})};
}

/// Checks kernels for one x86-64 level: as machine code where this machine can run it, and on the
/// interpreter, which sees accesses out of bounds.
class Schedules : public testing::TestWithParam<int> {
 protected:
  /// Each level gets workloads of its own.
  [[nodiscard]] static Random random_for(uint64_t seed) { return Random(seed * 8 + GetParam()); }

  void check(Trial& trial, const std::string& label) {
    SCOPED_TRACE(label);
    OrRefusal<Kernel> lowered = Refusal{};
    ASSERT_NO_THROW(lowered = lower("kernel", trial.computation()));
    ASSERT_TRUE(std::holds_alternative<Kernel>(lowered)) << std::get<Refusal>(lowered).reason;
    ASSERT_TRUE(trial.is_passed_by(std::get<Kernel>(lowered)));
    compiled_.add(trial, std::get<Kernel>(lowered), label);
  }

  void check_implementations(uint64_t count, const std::function<Primitive(Random&, Type)>& make_primitive) {
    for (const uint64_t seed : seeds(count)) {
      Random random = random_for(seed);
      const Primitive primitive = make_primitive(random, random.pick<Type>({float32, float32, float64, int32}));
      const Layout layout = writes_channel_vectors(primitive) ? random_layout(primitive.operands[0], random) : Layout{};
      Workload workload{primitive, target, layout.block};
      if (std::holds_alternative<MatrixProduct>(primitive.kind)) {
        workload.has_constant_weights = false;
        workload.has_dense_rows = {random.one_in(2), random.one_in(2)};
      }
      for (const Algorithm& algorithm : algorithms_for(workload)) {
        const OrRefusal<Candidate> answer = algorithm.candidate(workload);
        if (const auto* refusal = std::get_if<Refusal>(&answer)) {
          EXPECT_FALSE(refusal->reason.empty());
        } else {
          check_candidate(std::get<Candidate>(answer), primitive, layout, random,
                          fmt::format("seed {}, {}", seed, algorithm.name));
        }
      }
    }
  }

  void TearDown() override {
    if (!HasFailure() && GetParam() - 2 < std::ssize(runnable_targets())) compiled_.expect_all_to_pass(target);
  }

  const Target target = x86_64_level(GetParam());

 private:
  void check_candidate(const Candidate& candidate, const Primitive& primitive, Layout layout, Random& random,
                       std::string label) {
    EXPECT_FALSE(candidate.reason.empty());
    KnobValues knobs = candidate.defaults();
    const bool is_default = random.one_in(3);
    for (const Knob& knob : candidate.knobs) {
      EXPECT_EQ(std::ranges::count(knob.choices, knob.default_value), 1) << label << ", " << knob.name;
      if (!is_default && !random.one_in(3)) knobs[knob.name] = random.pick(knob.choices);
      label += fmt::format(", {} {}", knob.name, knobs[knob.name]);
    }
    const OrRefusal<Implementation> implemented = candidate.implement(knobs);
    if (const auto* refusal = std::get_if<Refusal>(&implemented)) {
      EXPECT_FALSE(is_default || refusal->reason.empty()) << label << ": " << refusal->reason;
      return;
    }

    const auto& implementation = std::get<Implementation>(implemented);
    const Tensor residual = placeholder("residual", implementation.result.type(), implementation.result.shape());
    const auto with_epilogue = [&](const Tensor& result) {
      const auto* product = std::get_if<MatrixProduct>(&primitive.kind);
      const auto element = [&](const Index& i) {
        if (product == nullptr || !product->wanted) return result[i] + residual[i];
        return select(is_within(*product->wanted, i[i.size() - 2], i.back()), result[i], residual[i]);
      };
      return compute(result.shape(), element, "output");
    };
    const Tensor reference = with_epilogue(define(primitive));
    const Tensor output = with_epilogue(implementation.result);
    Arrays inputs = with_random_inputs(output, random, with_random_inputs(reference, random));
    for (const Tensor& stage : implementation.prepared) inputs.emplace(stage, evaluate(stage, inputs));
    for (const auto& [stage, schedule] : implementation.earlier) {
      Trial earlier(stage, inputs);
      schedule(earlier.computation().schedule);
      check(earlier, label + ", the earlier kernel");
      inputs.emplace(stage, evaluate(stage, inputs));
    }
    Layouts layouts;
    layouts.set(primitive.operands[0], layout);
    if (writes_channel_vectors(primitive)) layouts.set(output, random_layout(output, random));
    layouts.set(residual, layouts.of(output));

    Trial trial(output, evaluate(reference, inputs), inputs, layouts);
    if (knobs.contains("points")) trial.allow_rounding();
    implementation.schedule(trial.computation().schedule, output);
    check(trial, label);
  }

  CompiledTrials compiled_;
};

TEST_P(Schedules, ComputeRandomConvolutions) {
  check_implementations(24, [](Random& random, Type type) { return random_convolution(random, type, 36); });
}

TEST_P(Schedules, ComputeConvolutionsThatSuitWinograd) {
  check_implementations(8, [](Random& random, Type /*type*/) { return random_overlapping_convolution(random); });
}

TEST_P(Schedules, ComputeProductsThatStreamTheirWeights) {
  check_implementations(4, [](Random& random, Type type) {
    const int64_t depth = random.between(64, 70);
    return Primitive{MatrixProduct{},
                     {placeholder("a", type, {random.between(1, 3), depth}),
                      placeholder("b", type, {depth, random.between(2, 70)})}};
  });
}

TEST_P(Schedules, ComputeProductsThatAreDeepEnoughForChunks) {
  check_implementations(6, [](Random& random, Type type) {
    const int64_t depth = random.between(128, 150);
    return Primitive{
        MatrixProduct{random.pick<std::optional<Triangle>>({std::nullopt, Triangle::lower, Triangle::upper})},
        {placeholder("a", type, {random.pick({1, 9, 17}), depth}),
         placeholder("b", type, {depth, random.between(2, 37)})}};
  });
}

TEST_P(Schedules, SumBytesInAWiderAccumulator) {
  check_implementations(6, [](Random& random, Type /*type*/) {
    // Sums this long leave the range of a byte.
    const int64_t depth = random.between(1500, 2000);
    if (random.one_in(2))
      return Primitive{
          MatrixProduct{}, {placeholder("a", int8, {5, depth}), placeholder("b", int8, {depth, 9})}, int32};
    return Primitive{Convolution{{{.size = 3, .pad = 1, .outputs = 4}}},
                     {placeholder("x", int8, {1, depth / 3, 4}), placeholder("w", int8, {9, depth / 3, 3})},
                     int32};
  });
}

TEST_P(Schedules, ComputeRandomPooling) {
  check_implementations(12, [](Random& random, Type type) { return random_pooling(random, type, 36); });
}

TEST_P(Schedules, ComputeRandomMatrixProducts) { check_implementations(12, random_matrix_product); }

/// A transposition of `x`, which may also reduce some dimensions, and may be padded or reshaped if it does not.
Tensor random_generic_stage(const Tensor& x, Random& random) {
  std::vector<size_t> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  if (random.one_in(2)) order = random.shuffled(order);
  const size_t kept = random.one_in(2) ? x.rank() : random.below(x.rank());
  Shape shape;
  Shape reduced;
  for (size_t d = 0; d < x.rank(); ++d) (d < kept ? shape : reduced).push_back(x.extent(order[d]));
  const auto element = [&](const Index& i, const Index& r) {
    Index index(x.rank());
    for (size_t d = 0; d < x.rank(); ++d) index[order[d]] = d < kept ? i[d] : r[d - kept];
    return x[index];
  };
  if (!reduced.empty()) {
    const Tensor total = reduce(random.pick<Combiner>({Combiner::sum, Combiner::min, Combiner::max}), shape, reduced,
                                [&](const Index& i, const Index& r) { return Term{element(i, r)}; });
    return compute(shape, [&](const Index& i) { return total[i] * 2; });
  }
  Tensor moved = compute(shape, [&](const Index& i) { return element(i, {}) + 1; });
  if (random.one_in(3)) return moved;
  Shape changed = random.shuffled(shape);
  if (random.one_in(2))
    return compute(changed, [&](const Index& i) { return moved[unflatten(flatten(i, changed), shape)]; });
  return compute(changed, [&](Index i) {
    i.back() = i.back() - 1;
    return moved.read_or(i, 7);
  });
}

TEST_P(Schedules, ComputeRandomMapsAndReductionsGenerically) {
  for (const uint64_t seed : seeds(50)) {
    Random random = random_for(seed);
    Shape shape;
    for (int64_t rank = random.between(1, 4); rank > 0; --rank) {
      const int64_t room = 6000 / volume(shape).range().max;
      shape.emplace_back(std::min(room, random.pick({1, 2, 3, 4, 7, 12, 16, 19, 67, 300})));
    }
    Arrays extents;
    for (Expr& extent : shape) {
      if (!random.one_in(5)) continue;
      const int64_t capacity = extent.range().max;
      extent = run_time_extent("count", capacity);
      extents[extent.tensor()] = Array::of_integers({}, {random.between(0, capacity)});
    }
    const Tensor x = placeholder("x", random.pick<Type>({float32, float32, float64, int32, int8, int64}), shape);
    const Tensor output = random_generic_stage(x, random);
    Layouts layouts;
    if (extents.empty()) {
      layouts.set(x, random_layout(x, random));
      layouts.set(output, random_layout(output, random));
    } else if (random.one_in(3)) {
      layouts.set(output, dense_layout(output));
    }
    Trial trial(output, with_random_inputs(output, random, extents), layouts);
    schedule_generically(trial.computation(), target);
    check(trial, fmt::format("seed {}", seed));
  }
}

INSTANTIATE_TEST_SUITE_P(Levels, Schedules, testing::Values(2, 3, 4), testing::PrintToStringParamName());

}  // namespace
}  // namespace kiln::test
