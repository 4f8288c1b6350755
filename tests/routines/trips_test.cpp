// Loops whose trips are independent. The CPU's back ends run them as loops, and the others all at once.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <exception>
#include <string>
#include <vector>

#include "driver/compile.h"
#include "tests/routines/harness.h"
#include "tests/support/plan_run.h"

namespace kiln::test {
namespace {

using Trips = BackEndTest;
KILN_ON_EVERY_BACK_END(Trips);

constexpr int64_t most_trips = 80;  // So that no input is small enough to be taken for a setting.

Array whole_number(int64_t value) { return Array::of_integers({}, {value}); }

/// Gives `loop` its count `n`, which is the first input or else `most_trips`.
Snippet trips(const std::string& loop, NamedArrays inputs) {
  inputs.insert(inputs.begin(), {"wanted", whole_number(0)});
  return {17,
          "n = Min(wanted, most)  " + loop,
          inputs,
          {{"most", whole_number(most_trips)},
           {"yes", array_of(boolean, {}, {1})},
           {"zero", whole_number(0)},
           {"one", whole_number(1)},
           {"at0", integers({0})},
           {"at1", integers({1})},
           {"at2", integers({2})},
           {"eight", integers({8})},
           {"nothing", floats({})},
           {"head", floats({1, 2}, {-1, -2})}}};
}

/// Each trip makes `row` by `step`, and the rows are stacked.
std::string stacking(const std::string& step) {
  return "y = Loop(n, yes) <body = trip (int64 i, bool c) => (bool c, float row) {" + step + "}>  ";
}

/// Each trip makes `rows` by `step`, and puts them after those so far.
std::string appending(const std::string& initial, const std::string& step) {
  return "y = Loop(n, yes, " + initial + ") <body = trip (int64 i, bool c, float before) => (bool c, float after) {" +
         step + "  after = Concat<axis=0>(before, rows) }>  ";
}

auto fails_with(const std::string& text) { return testing::ThrowsMessage<std::exception>(testing::HasSubstr(text)); }

/// Stretches each pair of values over a span of any length, and pastes what lies inside a line of eight.
Snippet pasting() {
  return trips(appending("nothing", R"(
      span = Gather(spans, i)  begin = Slice(span, at0, at1)  end = Slice(span, at1, at2)  length = Sub(end, begin)
      pair = Gather(pairs, i)  stretched = Resize<mode="linear">(pair, , , length)
      left = Max(begin, at0)  right = Min(end, eight)  from = Sub(left, begin)  to = Sub(right, begin)
      inside = Slice(stretched, from, to)  rest = Sub(eight, right)
      lead = ConstantOfShape(left)  trail = ConstantOfShape(rest)
      line = Concat<axis=0>(lead, inside, trail)  cut = Slice(line, at0, eight)  rows = Unsqueeze(cut, at0))"),
               {{"spans", Array(int64, {most_trips, 2})}, {"pairs", Array(float32, {most_trips, 2})}});
}

TEST_P(Trips, PasteWhatHasAnotherSizeInEach) {
  const Runner run = compile(pasting());
  // Inside, over the left end, over the right end, beyond it, and far longer than the line.
  const Array spans = Array::of_integers({5, 2}, {2, 6, -2, 2, 6, 10, 11, 15, 0, 4000});
  const Array pairs = floats({5, 2}, {4, 8, 4, 8, 4, 8, 4, 8, 3, 9});
  const std::vector<double> lines = {0, 0, 4, 5, 7, 8, 0, 0, 7, 8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                                     0, 0, 4, 5, 0, 0, 0, 0, 0, 0, 0, 0, 3, 3, 3, 3, 3, 3, 3, 3};
  for (const int64_t count : {5, 1}) {
    const Array expected = floats({count, 8}, {lines.begin(), lines.begin() + 8 * count});
    EXPECT_TRUE(is_close(run({whole_number(count), spans, pairs})[0], expected));
  }
  for (const int64_t count : {0, -3})
    EXPECT_TRUE(is_close(run({whole_number(count), spans, pairs})[0], floats({0, 0}, {})));
}

TEST_P(Trips, AreEachChecked) {
  const Runner run = compile(pasting());
  const auto paste = [&](int64_t count, int64_t begin, int64_t end) {
    return run({whole_number(count), Array::of_integers({3, 2}, {0, 4, 0, 4, begin, end}), counting({3, 2})})[0];
  };
  EXPECT_THAT([&] { paste(3, 5, 2); }, fails_with("node 'stretched' (Resize)"));
  EXPECT_THAT([&] { paste(3, 0, int64_t{1} << 23); }, fails_with("resized to more than 2^22"));
  EXPECT_THAT([&] { paste(3, INT64_MIN, INT64_MAX); }, fails_with("node 'stretched' (Resize)"));
  EXPECT_EQ(paste(2, 5, 2).shape(), (Extents{2, 8}));
}

TEST_P(Trips, MustAgreeOnTheShapeOfTheirRows) {
  const Runner run = compile(trips(stacking("size = Gather(sizes, i)  row = Slice(x, at0, size)"),
                                   {{"sizes", Array(int64, {most_trips, 1})}, {"x", counting({100})}}));
  const Array sizes = Array::of_integers({4, 1}, {2, 2, 1, 100});
  EXPECT_TRUE(is_close(run({whole_number(2), sizes, counting({100})})[0], floats({2, 2}, {0, 1, 0, 1})));
  for (const int64_t count : {3, 4})
    EXPECT_THAT([&] { run({whole_number(count), sizes, counting({100})}); }, fails_with("differ in shape"));
}

TEST_P(Trips, ReduceAndAppendSeveralRowsAfterInitialOnes) {
  const Runner run = compile(trips(appending("head", R"(
      square = MatMul(w, w)  block = Gather(x, i)  total = ReduceSum(block)  rows = Add(square, total))"),
                                   {{"x", Array(float32, {most_trips, 1, 3})}, {"w", counting({2, 2})}}));
  EXPECT_TRUE(is_close(run({whole_number(2), counting({2, 1, 3}), counting({2, 2})})[0],
                       floats({5, 2}, {-1, -2, 5, 6, 9, 14, 14, 15, 18, 23})));
  EXPECT_TRUE(is_close(run({whole_number(0), counting({2, 1, 3}), counting({2, 2})})[0], floats({1, 2}, {-1, -2})));
}

TEST_P(Trips, ShareAValueWithNoBound) {
  const Runner run =
      compile(trips(stacking("size = Gather(sizes, zero)  all = Range(zero, size, one)  row = Gather(all, i)"),
                    {{"sizes", Array(int64, {most_trips})}}));
  EXPECT_TRUE(is_close(run({whole_number(3), integers({1000})})[0], integers({0, 1, 2})));
  EXPECT_THAT([&] { run({whole_number(3), integers({2})}); }, fails_with("node 'row' (Gather)"));
  EXPECT_EQ(run({whole_number(0), integers({1 << 30})})[0].size(), 0);
}

TEST_P(Trips, Nest) {
  const Runner run = compile(trips(stacking(R"(
      row = Loop(n, yes) <body = inner (int64 j, bool d) => (bool d, int64 gap) { gap = Sub(i, j) }>)"),
                                   {}));
  EXPECT_TRUE(is_close(run({whole_number(3)})[0], Array::of_integers({3, 3}, {0, -1, -2, 1, 0, -1, 2, 1, 0})));
}

TEST_P(Trips, FailOnlyIfTheyRun) {
  const std::string loop = stacking("row = Gather(x, wanted)");
  const std::string branch = "z = If(taken) <then_branch = a () => (float y) {" + loop +
                             "}, else_branch = b () => (float other) { other = Identity(nothing) }>";
  const auto taken = [](double flag) { return array_of(boolean, {}, {flag}); };
  const Runner run = compile(trips(branch, {{"x", counting({70})}, {"taken", taken(1)}}), "z");
  EXPECT_TRUE(is_close(run({whole_number(2), counting({70}), taken(1)})[0], floats({2, 2})));
  EXPECT_THAT([&] { run({whole_number(75), counting({70}), taken(1)}); }, fails_with("node 'row' (Gather)"));
  EXPECT_EQ(run({whole_number(75), counting({70}), taken(0)})[0].size(), 0);
  EXPECT_EQ(run({whole_number(-75), counting({70}), taken(1)})[0].size(), 0);
}

Plan plan_for_trips(const Snippet& snippet, bool has_gpu = true, const OperatorSet& cpu_ops = {}) {
  CompileOptions options{.target = x86_64_level(3), .import = snippet.import_options(), .graph = {.cpu_ops = cpu_ops}};
  if (has_gpu) options.target.gpu = typical_gpu(GpuFamily::opencl);
  return plan_model(read_model(snippet.file().path(), options), options.target, nullptr);
}

bool has_loop(const Plan& plan) { return count_steps<BranchStep>(plan) > 0; }

TEST(TripsPlan, LeavesTheCpuNoKernel) {
  const Plan plan = plan_for_trips(pasting());
  EXPECT_FALSE(has_loop(plan));
  for (const Step& step : plan.steps) {
    if (const auto* launch = step.as<LaunchStep>()) {
      EXPECT_EQ(launch->device, Device::gpu) << step.explanation.output;
    }
  }
  EXPECT_TRUE(has_loop(plan_for_trips(pasting(), false)));
  EXPECT_TRUE(has_loop(plan_for_trips(pasting(), true, {"Loop"})));
}

TEST(TripsPlan, BatchesAScanWithNoState) {
  const std::string scan = "y = Scan<num_scan_inputs=1, body = each (float a) => (float b) { b = Softmax(a) }>(x)";
  const Snippet model{17, scan, {{"x", random_floats({9, 11}, 1)}}};
  const Snippet whole{17, "y = Softmax(x)", model.inputs};
  EXPECT_TRUE(is_close(run_steps(plan_for_trips(model), {model.inputs[0].second})[0], whole.y()));
}

TEST(TripsPlan, KeepsALoopThatDoesNotSuit) {
  const auto stays = [](const std::string& loop) {
    return has_loop(plan_for_trips(trips(loop, {{"x", Array(float32, {most_trips, 4, 4})}})));
  };
  const std::string matrix = "m = Gather(x, i)  ";
  EXPECT_FALSE(stays(stacking(matrix + "row = Neg(m)")));
  EXPECT_TRUE(stays(stacking(matrix + "row = MatMul(m, m)")));
  EXPECT_TRUE(stays(stacking(matrix + "row, places = TopK(m, at2)")));
  EXPECT_TRUE(stays(stacking("k = Unsqueeze(i, at0)  part = Slice(x, at0, k)  row = ReduceSum(part)")));
  EXPECT_TRUE(stays(appending("nothing", "k = Unsqueeze(i, at0)  rows = Slice(x, at0, k)")));
  EXPECT_TRUE(
      stays("y = Loop(n, yes, x) <body = trip (int64 i, bool c, float a) => (bool c, float b) { b = Neg(a) }>"));
  EXPECT_TRUE(stays("y = Loop(n, yes) <body = trip (int64 i, bool c) => (bool d, int64 i) { d = Less(i, one) }>"));
  EXPECT_TRUE(stays("y = Loop(wanted, yes) <body = trip (int64 i, bool c) => (bool c, int64 j) { j = Neg(i) }>"));
}

TEST(TripsPlan, KeepsALoopWhoseInliningWouldGrowExponentially) {
  const auto stays = [](int resizes) {
    std::string step = "r0 = Gather(x, i)  size0 = Gather(sizes, i)  ";
    for (int k = 0; k < resizes; ++k) {
      step += fmt::format(R"(size{1} = Add(size{0}, at1)  r{1} = Resize<mode="cubic">(r{0}, , , size{1})  )", k, k + 1);
    }
    step += fmt::format("row = Slice(r{}, at0, eight)", resizes);
    return has_loop(plan_for_trips(
        trips(stacking(step), {{"x", Array(float32, {most_trips, 4})}, {"sizes", Array(int64, {most_trips, 1})}})));
  };
  EXPECT_FALSE(stays(2));
  EXPECT_TRUE(stays(12));
}

}  // namespace
}  // namespace kiln::test
