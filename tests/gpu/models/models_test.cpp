// Whole models, split between the CPU and the tests' device, against the unoptimised graph on the interpreter.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <regex>

#include "driver/compile.h"
#include "driver/inputs/conversion.h"
#include "driver/module_writer.h"
#include "driver/run/invocation.h"
#include "graph/layer.h"
#include "runtime/error.h"
#include "runtime/session.h"
#include "tests/driver/random_model.h"
#include "tests/driver/run_session.h"
#include "tests/gpu/harness/device.h"
#include "tests/runtime/fixture/opencl_spy.h"
#include "tests/support/arrays.h"

namespace kiln::test {
namespace {

/// The most particular family that the device runs.
Target device_target() {
  Target target = x86_64_level(2);
  target.gpu = typical_gpu(device_runs(GpuFamily::intel) ? GpuFamily::intel : portable_family());
  return target;
}

runtime::Session session_of(const Compilation& compilation) {
  const std::vector<std::byte> bytes = module_bytes(compilation.contents);
  return {runtime::Model::load_from_memory(bytes.data(), bytes.size()), 1};
}

runtime::Session session_for(const RandomModel& model, const Target& target, const GraphOptions& options = {}) {
  return session_of(compile(model.snippet.file(model.outputs).path(),
                            {.target = target, .import = model.snippet.import_options(), .graph = options}));
}

void expect_agreement(const RandomModel& model, runtime::Session session, double tolerance = 5e-4) {
  const std::vector<Array> expected = model.snippet.outputs(model.outputs);
  for (const char* const which : {"first", "second"}) {
    const std::vector<Array> actual = run(session, model.snippet.inputs, expected);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(is_close(actual[i], expected[i], tolerance)) << "output " << i << " of the " << which << " run";
  }
}

/// Runs as `kiln run` does, in the driver's buffers. The interpreter runs `unrolled` in place of a model with a loop.
void expect_agreement_without_copies(const RandomModel& model, const OperatorSet& cpu_ops,
                                     const RandomModel* unrolled = nullptr) {
  std::optional<fixture::OpenClSpy> spy;
  if (device().api == abi::Device::opencl) spy.emplace();
  const std::vector<std::byte> bytes = module_bytes(
      compile(model.snippet.file(model.outputs).path(),
              {.target = device_target(), .import = model.snippet.import_options(), .graph = {.cpu_ops = cpu_ops}})
          .contents);
  const auto loaded = runtime::Model::load_from_memory(bytes.data(), bytes.size());
  std::vector<HostTensor> inputs;
  for (const auto& [name, value] : model.snippet.inputs) inputs.push_back(to_tensor(value));
  const std::vector<Array> expected = (unrolled != nullptr ? *unrolled : model).snippet.outputs(model.outputs);
  Invocation invocation(loaded, inputs, {.threads = 1});
  for (const bool is_timed : {false, true}) {
    is_timed ? void(invocation.run_timed()) : invocation.run();
    const std::vector<HostTensor> actual = invocation.outputs();
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(is_close(to_array(actual[i]), expected[i], 5e-4)) << "output " << i;
  }
  if (!device().shares_memory) return;
  EXPECT_EQ(spy ? spy->copies : 0, 0);
  EXPECT_EQ(std::ranges::count(invocation.session().mapped_steps(), true),
            std::ranges::count_if(loaded->plan().steps, &runtime::Step::is_transfer));
}

TEST(Models, CopyNoTensorWhereMemoryIsShared) {
  // The first kernel on each side could work in place, and both sides read x and c.
  expect_agreement_without_copies(
      {{17,
        "r = Relu(x)  c = Conv(r, w)  e = Erf(c)  t = Erf(x)  d = Conv(e, w)  s = Add(c, d)  y = Mul(s, t)",
        {{"x", random_floats({1, 4, 3, 3}, 1)}},
        {{"w", random_floats({4, 4, 1, 1}, 2)}}},
       "y e"},
      {"Erf"});
  expect_agreement_without_copies({{17, "y = Neg(x)", {{"x", counting({5})}}}, "y"}, {});
  // Independent small kernels share a launch, and one output's size depends on the data.
  expect_agreement_without_copies(
      {{17, "a = Abs(x)  b = Abs(z)  n = NonZero(x)", {{"x", counting({20})}, {"z", random_floats({20}, 3)}}}, "a b n"},
      {});
}

TEST(Models, CopyNoTensorAroundALoop) {
  const RandomModel unrolled{{17,
                              "a = Conv(x, w)  b = Conv(a, w)  c = Conv(b, w)  y = Conv(c, w)",
                              {{"x", random_floats({1, 8, 8, 8}, 1)}, {"n", array_of(int64, {}, {2})}},
                              {{"w", random_floats({8, 8, 1, 1}, 2)}, {"t", array_of(boolean, {}, {1})}}},
                             "y"};
  RandomModel model = unrolled;
  model.snippet.nodes =
      "a = Conv(x, w)  c = Loop<body = g (int64 i, bool go, float[1,8,8,8] v) => (bool again, float[1,8,8,8] u) {"
      "  again = Identity(go)  u = Conv(v, w) }>(n, t, a)  y = Conv(c, w)";
  expect_agreement_without_copies(model, {}, &unrolled);
}

TEST(Models, AgreeWithRandomOperatorsOnTheCpu) {
  for (const uint64_t seed : seeds(4)) {
    Random random(seed);
    const RandomModel model = random_model(random);
    OperatorSet cpu_ops;
    for (const Node& node : model.snippet.graph(model.outputs).nodes) {
      if (!node.origins.empty() && node.origins[0].op_type != "Conv" && random.one_in(3))
        cpu_ops.insert(node.origins[0].op_type);
    }
    SCOPED_TRACE(fmt::format("seed {}, x{}\n{}on the CPU: {}", seed, to_string(model.snippet.inputs[0].second.shape()),
                             model.snippet.nodes, fmt::join(cpu_ops, ",")));
    EXPECT_NO_THROW(expect_agreement(model, session_for(model, device_target(), {.cpu_ops = cpu_ops})));
  }
}

TEST(Models, AgreeWithWinograd) {
  const RandomModel model{
      {17,
       "c = Conv<pads=[1,1,1,1]>(x, w, b)  r = Relu(c)  y = Conv<strides=[2,2]>(r, v)",
       {{"x", random_floats({2, 5, 9, 7}, 1)}},
       {{"w", random_floats({16, 5, 3, 3}, 2)}, {"b", random_floats({16}, 3)}, {"v", random_floats({6, 16, 3, 3}, 4)}}},
      "y"};
  const Target target = device_target();
  for (const int64_t points : {4, 6}) {
    GroupedGraph fused = group_model(model.snippet.graph(), target).blocks.front();
    const GroupedGraph stored = with_storage(fused);
    int chosen = 0;
    for (Group& group : fused.groups) {
      if (primitive_of(fused.graph, group) == nullptr) continue;
      const auto [name, candidate] = Layer(fused.graph, stored.storage, group, target).candidates().back();
      ASSERT_EQ(name, "winograd");
      group.tuned = {"winograd", candidate.defaults()};
      group.tuned->knobs["points"] = points;
      ++chosen;
    }
    EXPECT_EQ(chosen, 2);
    const Compilation compilation = compile({{std::move(fused)}}, {.target = target});
    EXPECT_GT(compilation.contents.packing.gpu_bytes, 0);
    for (const float odd : {0.5F, NAN, 1e12F}) {
      model.snippet.inputs[0].second.as<float>()[3] = odd;
      expect_agreement(model, session_of(compilation));
    }
  }
}

TEST(Models, AgreeInHalfOrAreRefused) {
  const RandomModel model{{17,
                           "c = Conv(x, w)  r = Relu(c)  d = Conv(r, w)  y = Softmax<axis=1>(d)",
                           {{"x", random_floats({1, 16, 4, 4}, 1)}},
                           {{"w", random_floats({16, 16, 1, 1}, 2)}}},
                          "y"};
  if (device_has(float16)) {
    expect_agreement(model, session_for(model, device_target(), {{Precision::fp16}}), 2e-2);
  } else {
    EXPECT_THAT([&] { session_for(model, device_target(), {{Precision::fp16}}); },
                testing::ThrowsMessage<runtime::Error>(testing::HasSubstr("fp16")));
  }
}

TEST(Models, TakeEmptyTensorsAndGiveInputsAsOutputs) {
  const RandomModel model{{17,
                           "j = Concat<axis=1>(e, x, e)  p = MatMul(e, f)  r = Relu(e)  m = ReduceSum(e)  k = Neg(c)",
                           {{"x", counting({2, 3})}, {"e", counting({2, 0})}, {"f", counting({0, 5})}},
                           {{"c", counting({3})}}},
                          "j p r m x k"};
  expect_agreement(model, session_for(model, device_target()));
}

TEST(Models, StopAtACheckThatFailsOnTheDevice) {
  RandomModel model{{17, "y = Gather(x, i)", {{"x", counting({3})}, {"i", integers({2})}}}, "y"};
  runtime::Session session = session_for(model, device_target());
  EXPECT_TRUE(is_close(run(session, model.snippet.inputs, {floats({0})})[0], floats({2})));
  model.snippet.inputs[1].second = integers({3});
  EXPECT_THAT([&] { run(session, model.snippet.inputs, {floats({0})}); },
              testing::ThrowsMessage<runtime::Error>(testing::HasSubstr("Gather")));
}

TEST(Models, DivideExactlyOnADeviceThatDoesNot) {
  const Target target = device_target();
  if (target.gpu->family == GpuFamily::cuda) GTEST_SKIP() << "CUDA rounds correctly";
  const RandomModel model{
      {17,
       "p = Mul(x, d)  q = Div(p, d)  low = Floor(q)  high = Ceil(q)  s = Mul(x, x)  r = Sqrt(s)"
       "  root = Floor(r)  odd = Div(e, f)  a = RoiAlign<output_height=7, output_width=7>(m, boxes, k)",
       {{"x", counting({300, 1})},
        {"d", floats({7, 3, 41, 49, 0.25})},
        {"e", floats({1, 0, infinity, 1})},
        {"f", floats({0, 0, 2, infinity})},
        {"m", random_floats({1, 1, 80, 80}, 1)},
        {"boxes", floats({2, 4}, {1, 1, 22, 43, 1, 1, 50, 78})},
        {"k", integers({0, 0})}}},
      "low high root odd a"};
  // Together with its own rounding, each result is then off by up to the 2.5 ulp that OpenCL allows.
  for (const int error : {-2, 2}) {
    Compilation compilation =
        compile(model.snippet.file(model.outputs).path(), {.target = target, .import = model.snippet.import_options()});
    std::string source(compilation.contents.gpu.source);
    const std::string off = fmt::format(
        "const $1 exact = $3; const $1 rough = isnormal(exact) ? as_$1(as_int$2(exact) + {}) : exact;", error);
    const std::regex rough(R"(const (float(\d*)) rough = (.*);)");
    ASSERT_TRUE(std::regex_search(source, rough));
    source = "#undef CORRECTLY_ROUNDED\n" + std::regex_replace(source, rough, off);
    EXPECT_THAT(source.substr(source.find("__kernel")),
                testing::Not(testing::ContainsRegex(R"(f / | / [0-9.]+f| sqrt\()")));
    compilation.contents.gpu.source = source;
    expect_agreement(model, session_of(compilation), 1e-5);
  }
}

}  // namespace
}  // namespace kiln::test
