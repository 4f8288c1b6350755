// Models in float16 and bfloat16 must stay near the interpreter's float32 answers on every instruction set, and no
// overflow may pass.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <exception>
#include <ostream>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "driver/compile.h"
#include "driver/targets.h"
#include "graph/decisions.h"
#include "tests/driver/random_model.h"
#include "tests/gpu/harness/device.h"
#include "tests/precisions/executors.h"
#include "tests/precisions/float_network.h"
#include "tests/support/missing_tool.h"
#include "tests/support/plan_run.h"
#include "tests/support/random_decisions.h"

namespace kiln::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

struct Machine {
  Target target;
  Precision precision = Precision::fp16;
  Executor execute;

  [[nodiscard]] CompileOptions options_for(const Snippet& snippet, std::set<std::string> kept = {}) const {
    return {.target = target,
            .import = snippet.import_options(),
            .graph = {.numerics = {precision}, .float32_nodes = std::move(kept)}};
  }

  /// With an odd seed, the schedules are random.
  void expect_agreement(const Snippet& snippet, double tolerance, uint64_t seed = 0, const std::string& outputs = "y",
                        std::set<std::string> kept = {}) const {
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, snippet.nodes));
    const CompileOptions options = options_for(snippet, std::move(kept));
    GroupedModel model = read_model(snippet.file(outputs).path(), options);
    Random random(seed);
    if (seed % 2 == 1)
      apply_decisions({.choices = random_schedules(layers_of(model, target).fixed, random)}, model, target);
    const std::vector<Array> expected = snippet.outputs(outputs);
    const std::vector<Array> actual = execute(std::move(model), options, snippet.inputs, expected);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(is_close(actual.at(i), expected[i], tolerance)) << "output " << i;
  }

  [[nodiscard]] std::string failure_of(const Snippet& snippet) const try {
    const CompileOptions options = options_for(snippet);
    execute(read_model(snippet.file().path(), options), options, snippet.inputs, snippet.outputs("y"));
    return "";
  } catch (const std::exception& error) {
    return error.what();
  }
};

double tolerance_of(Precision precision) {
  return precision == Precision::fp32 ? 1e-4 : (precision == Precision::fp16 ? 2e-2 : 8e-2);
}

Snippet random_network(uint64_t seed) {
  Random random(~seed);
  FloatNetwork network(seed,
                       {random.between(1, 2), random.pick({1, 3, 20}), random.between(1, 13), random.between(1, 15)});
  network.convolve(random.between(4, 40), random.pick({1, 3, 7}), random.between(1, 2));
  network.activate();
  for (int block = 0; block < 3; ++block) network.add_random_block();
  return std::move(network).classify(random.between(2, 12));
}

/// Its second layer takes Winograd's method, and with a small cache the later ones stream rows to each other.
Snippet mobile_network() {
  FloatNetwork network(1, {1, 3, 57, 23});
  network.convolve(32, 3, 2);
  network.convolve(32, 3);
  network.apply("Relu({0})");
  network.convolve(48, 1);
  network.activate();
  network.convolve(48, 3, 1, 48);
  network.convolve(8, 1);
  return std::move(network).classify(4);
}

Array filled(const Extents& shape, double value) {
  return floats(shape, std::vector<double>(element_count(shape), value));
}

/// `middle` leads from a, which is `level` everywhere, to m.
Snippet around(const std::string& middle, double level, double gain) {
  return {17,
          "a = Conv(x, mean)  " + middle + "  y = Conv(m, mean)",
          {{"x", filled({1, 16, 6, 6}, level)}},
          {{"mean", filled({16, 16, 1, 1}, 1.0 / 16)},
           {"w", filled({16, 16, 3, 3}, gain / 144)},
           {"low", floats({}, {0})},
           {"high", floats({}, {6})}}};
}

void expect_overflows_to_fail(const Machine& machine) {
  const std::string layer = "m = Conv(a, w)";
  machine.expect_agreement(around(layer, 100, 500), 2e-2);
  const std::string failure = machine.failure_of(around(layer, 100, 1000));
  EXPECT_THAT(failure, testing::AllOf(HasSubstr("'m' (Conv)"), HasSubstr("float16"), HasSubstr("--keep-fp32")));
  machine.expect_agreement(around(layer, 100, 1000), 2e-2, 0, "y", {"m"});
  EXPECT_THAT(machine.failure_of(around(layer, 1e5, 1)), HasSubstr("'a' (Conv)"));

  // The first half of this sum overflows, and the whole is zero. The clamp would turn the infinity into 6.
  const Snippet hidden = around("s = Conv(a, w)  m = Clip(s, low, high)", 4096, 144 * 16);
  const std::span<float> weights = hidden.initializers[1].second.as<float>();
  for (size_t i = 0; i < weights.size(); ++i) weights[i] *= i / 9 % 16 < 8 ? 1 : -1;
  if (const std::string why = machine.failure_of(hidden); why.empty()) {
    machine.expect_agreement(hidden, 2e-2);
  } else {
    EXPECT_THAT(why, HasSubstr("'s' (Conv)"));
  }

  // Here it is only float32's exp that would overflow, to no harm.
  machine.expect_agreement(around("s = Conv(a, w)  g = Sigmoid(s)  m = Mul(s, g)", -100, 5), 2e-2);

  // Constants beyond the range keep their results in float32.
  for (const char* middle :
       {"s = Add(a, huge)  m = Mul(s, tiny)", "p = Pad(a, pads, bottom)  m = MaxPool<kernel_shape=[2,2]>(p)",
        "k = Less(x, low)  s = Where(k, bottom, a)  m = Relu(s)"}) {
    Snippet snippet = around(middle, 3, 1);
    snippet.initializers.insert(snippet.initializers.end(), {{"huge", floats({}, {1e5})},
                                                             {"tiny", floats({}, {1e-3})},
                                                             {"bottom", floats({}, {-infinity})},
                                                             {"pads", integers({0, 0, 0, 0, 0, 0, 1, 1})}});
    snippet.inputs[0].second.as<float>()[0] = -1;
    machine.expect_agreement(snippet, 2e-2);
  }
}

void expect_wide_inputs_to_keep_their_digits(const Machine& machine) {
  for (const auto& [first, level] :
       {std::pair("m = Sub(x, offset)", 1013.4), {"m = Sub(x, offsets)", 1013.4}, {"m = Clip(x, low, high)", 1e6}}) {
    Snippet snippet = around("", level, 1);
    snippet.nodes = std::string(first) + "  a = Conv(m, mean)  y = Conv(a, mean)";
    snippet.initializers.insert(snippet.initializers.end(),
                                {{"offset", floats({}, {1013.25})}, {"offsets", filled({16, 1, 1}, 1013.25)}});
    machine.expect_agreement(snippet, 2e-3);
  }
}

struct Cpu {
  const char* name;
  const char* target_file;
  Precision precision;
  const char* emulated_core;  ///< For qemu.
};

void PrintTo(const Cpu& cpu, std::ostream* out) { *out << cpu.name; }

constexpr auto cpus = std::to_array<Cpu>({
    {"sse4", R"({"cpu": "x86-64-v2"})", Precision::fp16},
    {"avx2", R"({"cpu": "x86-64-v3"})", Precision::fp16},
    {"avx512", R"({"cpu": "x86-64-v4"})", Precision::fp16},
    {"a53", R"({"cpu": "aarch64", "core": "cortex-a53"})", Precision::fp16, "cortex-a53"},
    {"a55", R"({"cpu": "aarch64", "core": "cortex-a55", "features": ["fullfp16"]})", Precision::fp16, "cortex-a76"},
    {"a76", R"({"cpu": "aarch64", "core": "cortex-a76", "features": ["fullfp16"]})", Precision::fp16, "cortex-a76"},
    {"a53_fp32", R"({"cpu": "aarch64", "core": "cortex-a53"})", Precision::fp32, "cortex-a53"},
    {"a76_fp32", R"({"cpu": "aarch64", "core": "cortex-a76"})", Precision::fp32, "cortex-a76"},
    {"portable_bf16", R"({"cpu": "x86-64-v3"})", Precision::bf16},
    {"avx512_bf16", R"({"cpu": "x86-64-v4", "features": ["avx512bf16"]})", Precision::bf16},
    {"arm_bf16", R"({"cpu": "aarch64", "features": ["bf16"]})", Precision::bf16, "max"},
});

class InSixteenBits : public testing::TestWithParam<Cpu> {
 protected:
  void SetUp() override {
    machine.target.cores = 1;
    if (GetParam().emulated_core != nullptr) {
      if (!can_emulate_arm()) LACK_TOOL() << arm_emulator_remedy;
      machine.execute = emulated_on(GetParam().emulated_core);
    } else if (!std::ranges::includes(find_target("host").features, machine.target.features)) {
      GTEST_SKIP() << "this CPU lacks the instructions";
    }
  }

  Machine machine{parse_target_file(GetParam().target_file), GetParam().precision, run_here};
  const double tolerance = tolerance_of(GetParam().precision);
  const uint64_t offset = 1000 * (std::ranges::find(cpus, GetParam().name, &Cpu::name) - cpus.begin());
};

TEST_P(InSixteenBits, NetworksAgreeWithFloat32) {
  for (const uint64_t seed : seeds(4)) machine.expect_agreement(random_network(seed + offset), tolerance, seed);
  for (const uint64_t seed : seeds(2)) {
    Random random(seed + offset);
    const RandomModel model = random_model(random);
    machine.expect_agreement(model.snippet, 2 * tolerance, seed, model.outputs);
  }
  machine.target.l2_bytes = 32 << 10;
  machine.expect_agreement(mobile_network(), tolerance);
}

TEST_P(InSixteenBits, OverflowsFailAndLongSumsStayExact) {
  if (machine.precision == Precision::fp16) {
    expect_overflows_to_fail(machine);
    expect_wide_inputs_to_keep_their_digits(machine);
  }
  // In float16 alone, a sum of ones would stop at 2,048.
  const Snippet ones{17,
                     "a = Conv(x, one)  m = Conv(a, ones)  y = Conv(m, pick)",
                     {{"x", filled({1, 1, 2, 3}, 1)}},
                     {{"one", filled({4000, 1, 1, 1}, 1)},
                      {"ones", filled({8, 4000, 1, 1}, 1)},
                      {"pick", filled({2, 8, 1, 1}, 0.125)}}};
  machine.expect_agreement(ones, machine.precision == Precision::bf16 ? 4e-3 : 0);
}

INSTANTIATE_TEST_SUITE_P(, InSixteenBits, testing::ValuesIn(cpus), testing::PrintToStringParamName());

TEST(SixteenBits, InterpretedKernelsStayInBounds) {
  for (const auto& [name, precision] :
       {std::pair("rpi5", Precision::fp16), {"rpi4", Precision::fp16}, {"x86-64-v4", Precision::bf16}}) {
    const Machine machine{find_or_read_target(name), precision, run_interpreted};
    for (const uint64_t seed : seeds(2))
      machine.expect_agreement(random_network(seed + 50), tolerance_of(precision), seed);
  }
}

TEST(SixteenBits, InterpretedGpuKernelsNoticeOverflows) {
  for (const GpuFamily family : {GpuFamily::opencl, GpuFamily::intel, GpuFamily::mali, GpuFamily::cuda})
    expect_overflows_to_fail({with_gpu(family), Precision::fp16, run_interpreted});
}

TEST(OnDevice, HalfKernelsNoticeOverflows) {
  if (!device_has(float16)) GTEST_SKIP() << "the device lacks float16";
  for (const GpuFamily family : {GpuFamily::intel, GpuFamily::mali, GpuFamily::cuda}) {
    if (!device_runs(family)) continue;
    const Machine machine{with_gpu(family), Precision::fp16, run_here};
    expect_overflows_to_fail(machine);
    for (const uint64_t seed : seeds(1)) machine.expect_agreement(random_network(seed + 60), 2e-2);
  }
}

TEST(SixteenBits, WinogradKeepsANanInItsWindows) {
  if (!can_emulate_arm()) LACK_TOOL() << arm_emulator_remedy;
  const Snippet snippet = mobile_network();
  snippet.inputs[0].second.as<float>()[23 * 20 + 9] = NAN;
  const Machine machine{find_or_read_target("rpi5"), Precision::fp16, emulated_on("cortex-a76")};
  const Plan plan = make_plan(snippet.graph(), machine.target, {{Precision::fp16}});
  EXPECT_TRUE(std::ranges::any_of(plan.steps, [](const Step& step) {
    return step.explanation.implementation == "winograd" && step.explanation.arithmetic == Precision::fp16;
  }));
  machine.expect_agreement(snippet, 2e-2);
}

TEST(SixteenBits, WinogradKeepsAMarkerFromItsNeighbours) {
  FloatNetwork network(2, {1, 32, 24, 24});
  network.convolve(32, 3);
  Snippet snippet = std::move(network).classify(8);
  snippet.inputs[0].second.as<float>()[24 * 9 + 9] = 1000;
  const Plan plan = make_plan(snippet.graph(), find_or_read_target("rpi5"), {{Precision::fp16}});
  EXPECT_TRUE(
      std::ranges::any_of(plan.steps, [](const Step& step) { return step.explanation.implementation == "winograd"; }));
  const std::vector<double> actual = run_steps(plan, {snippet.inputs[0].second})[0].reals();
  const std::vector<double> expected = snippet.y().reals();
  // Row 11 is in the marker's tile, and outside its windows.
  for (size_t x = 0; x < 24; ++x) EXPECT_NEAR(actual[24 * 11 + x], expected[24 * 11 + x], 0.02) << x;
}

TEST(SixteenBits, NoActivationOverflowsOnItsWayToAResultThatFits) {
  const Machine machine{find_target("host"), Precision::fp16, run_here};
  const std::vector<double> sizes = {0, 1e-3, 1, 55, 87.5, 88, 88.25, 88.5, 89, 7000, 32768, 60000};
  std::vector<double> values = sizes;
  for (const double size : sizes) values.push_back(-size);
  for (const std::string op : {"Tanh", "Sigmoid", "Mish", "Softplus", "Softsign", "Elu<alpha=3.0>", "Celu<alpha=2.0>",
                               "Erf", "Gelu", "Gelu<approximate=\"tanh\">", "HardSwish", "Atan", "Asinh"}) {
    const Snippet snippet{20,
                          "a = Conv(x, one)  m = " + op + "(a)  y = Conv(m, one)",
                          {{"x", floats({1, 1, 2, 12}, values)}},
                          {{"one", filled({1, 1, 1, 1}, 1)}}};
    machine.expect_agreement(snippet, 2e-3);
  }
}

TEST(SixteenBits, AnOverflowEndsALoopThatItWouldKeepGoing) {
  const Snippet snippet{17,
                        R"(y = Loop<body = b(int64 i, bool go, float[1,16,6,6] h) => (bool more, float[1,16,6,6] next) {
                             a = Conv(h, up)  next = Conv(a, down)  most = ReduceMax<keepdims=0>(next)  done = Less(most, one)  more = Not(done)
                           }>(trips, yes, x))",
                        {{"x", filled({1, 16, 6, 6}, 100)}},
                        {{"up", filled({16, 16, 1, 1}, 64)},
                         {"down", filled({16, 16, 1, 1}, 1.0 / 1024)},
                         {"one", floats({}, {1})},
                         {"trips", array_of(int64, {}, {1e15})},
                         {"yes", array_of(boolean, {}, {1})}}};
  const Machine machine{find_target("host"), Precision::fp16, run_here};
  const CompileOptions options = machine.options_for(snippet);
  EXPECT_THAT(
      [&] {
        run_here(read_model(snippet.file().path(), options), options, snippet.inputs, {snippet.inputs[0].second});
      },
      testing::ThrowsMessage<std::exception>(HasSubstr("'a' (Conv)")));
}

Compilation compiled(const Snippet& snippet, const Target& target, const GraphOptions& options) {
  return compile(snippet.file().path(),
                 {.target = target, .import = snippet.import_options(), .graph = options, .keep_listings = true});
}

TEST(SixteenBits, ModulesUseTheHardwareAndAskOnlyForThat) {
  const Snippet snippet = around("s = Conv(a, w)  m = Relu(s)", 1, 1);
  const auto with = [&](const std::string& target, Precision precision) {
    return compiled(snippet, find_or_read_target(target), {{precision}});
  };
  const Compilation arithmetic = with("rpi5", Precision::fp16);
  EXPECT_THAT(arithmetic.listings.assembly,
              testing::AllOf(testing::ContainsRegex("fmla.*\\.8h.*\\.h\\["), testing::ContainsRegex("fmax.*\\.8h")));
  EXPECT_THAT(arithmetic.contents.cpu_features, Contains("fullfp16"));
  EXPECT_THAT(with("rpi5", Precision::fp32).contents.cpu_features, Not(Contains("fullfp16")));
  EXPECT_THAT(with("rpi4", Precision::fp16).listings.assembly, HasSubstr("fcvtl"));
  const Compilation storage = with("x86-64-v3", Precision::fp16);
  EXPECT_THAT(storage.listings.assembly, HasSubstr("vcvtps2ph"));
  EXPECT_LT(storage.contents.constant_bytes, 0.6 * with("x86-64-v3", Precision::fp32).contents.constant_bytes);

  const Compilation bf16 =
      compiled(snippet, parse_target_file(R"({"cpu": "x86-64-v4", "features": ["avx512bf16"]})"), {{Precision::bf16}});
  EXPECT_THAT(bf16.listings.assembly, testing::AllOf(HasSubstr("vdpbf16ps"), HasSubstr("vcvtneps2bf16")));
  EXPECT_THAT(bf16.contents.cpu_features, Contains("avx512bf16"));
}

TEST(SixteenBits, AFloat16ModelGetsHalfArithmeticUnlessToldOtherwise) {
  const Snippet snippet{17,
                        "a = Conv(x, w)  r = Relu(a)  y = Conv(r, w)",
                        {{"x", Array(float16, {1, 16, 4, 4})}},
                        {{"w", array_of(float16, {16, 16, 1, 1}, random_floats({256}, 1).reals())}}};
  const Target board = find_or_read_target("rpi5");
  EXPECT_THAT(compiled(snippet, board, {.follows_model = true}).contents.cpu_features, Contains("fullfp16"));
  EXPECT_THAT(compiled(snippet, board, {}).contents.cpu_features, Not(Contains("fullfp16")));
  EXPECT_THAT(compiled(around("m = Relu(a)", 1, 1), board, {.follows_model = true}).contents.cpu_features,
              Not(Contains("fullfp16")));
}

TEST(SixteenBits, BoxDecodingStaysInFloat32) {
  Snippet decoding = around("", 1, 1);
  decoding.nodes =
      "a = Conv(x, mean)  b = Conv(a, mean)  p = Softmax<axis=1>(b)  m = Conv(p, mean)  t = Add(m, high)  y = Mul(t, "
      "high)";
  const Plan plan = make_plan(decoding.graph(), find_or_read_target("rpi5"), {{Precision::fp16}});
  std::vector<std::string> in_half;
  for (const Step& step : plan.steps) {
    if (step.explanation.arithmetic == Precision::fp16) in_half.push_back(step.explanation.origins.front().name);
  }
  EXPECT_THAT(in_half, testing::ElementsAre("a", "b"));
}

}  // namespace
}  // namespace kiln::test
