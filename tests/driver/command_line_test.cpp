// Runs the built programs as a user would.

#include <fcntl.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <ostream>
#include <sstream>
#include <system_error>

#include "driver/inputs/resize.h"
#include "support/files.h"
#include "support/npy.h"
#include "tests/driver/sample_files.h"

namespace kiln {
namespace {

using samples::floats;
using samples::values_of;
using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

using Words = std::vector<std::string>;

struct Outcome {
  int status = 0;  ///< Negative for a signal.
  std::string out;
  std::string errors;

  friend std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
    return stream << "status " << outcome.status << "\n" << outcome.out << outcome.errors;
  }
};

MATCHER(succeeds, "") { return arg.status == 0; }

MATCHER_P(prints, text, "") { return arg.status == 0 && testing::Value(arg.out, text); }

/// Says why on standard error, with a remedy, and prints no result.
MATCHER_P2(fails, status, words, "") {
  const auto says = [&](const std::string& word) { return arg.errors.find(word) != std::string::npos; };
  return arg.status == status && arg.out.empty() && says("error: ") && says("\n  ") && std::ranges::all_of(words, says);
}

auto is_bad_input(const Words& words) { return fails(1, words); }
auto is_bad_usage(const Words& words) { return fails(2, words); }

/// A `ValueInfoProto` in text format. An extent is a number, or the name of an open dimension.
std::string value(const std::string& name, const Words& extents, int type = 1) {
  std::string dimensions;
  for (const std::string& extent : extents) {
    dimensions += std::isdigit(extent[0]) ? "dim {dim_value: " + extent + "}" : "dim {dim_param: '" + extent + "'}";
  }
  return fmt::format("{{name: '{}' type {{tensor_type {{elem_type: {} shape {{{}}}}}}}}}", name, type, dimensions);
}

class CommandLineTest : public samples::FolderTest {
 protected:
  void SetUp() override {
    FolderTest::SetUp();
    write_subtraction("model.onnx", "1");
    write_npy("a.npy", floats({1, 3}, {5, 1, 9}));
    write_npy("b.npy", floats({1, 3}, {1, 2, 3}));
  }

  /// y = Relu(a - b), on [rows, 3].
  void write_subtraction(const std::string& name, const std::string& rows) {
    const Words shape = {rows, "3"};
    write_onnx(name, "input" + value("a", shape) + "input" + value("b", shape) + "output" + value("y", shape) + R"(
        node {name: 'subtract' op_type: 'Sub' input: ['a', 'b'] output: 'difference'}
        node {name: 'rectify' op_type: 'Relu' input: 'difference' output: 'y'})");
  }

  /// Runs in the test's folder. No argument has a space.
  Outcome execute(const std::string& program, const std::string& arguments) {
    Words words = {"env", "--chdir", path(""), program};  // glibc 2.28 has no spawn action for that.
    std::istringstream stream(arguments);
    for (std::string word; stream >> word;) words.push_back(word);
    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, path("stdout").c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, path("stderr").c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    pid_t process = 0;
    const int error = posix_spawnp(&process, "env", &actions, nullptr, pointers.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw std::system_error(error, std::generic_category(), program);

    int status = 0;
    waitpid(process, &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), contents("stdout"), contents("stderr")};
  }

  Outcome kiln(const std::string& arguments) { return execute(KILN_PROGRAM, arguments); }
  Outcome kiln_run(const std::string& arguments) { return execute(KILN_RUN_PROGRAM, arguments); }

  /// The first output of `kiln run`.
  HostTensor run(const std::string& arguments) {
    std::filesystem::remove_all(path("out"));
    EXPECT_THAT(kiln("run " + arguments + " --output-dir out"), succeeds());
    return read_npy(path("out/output_0.npy"));
  }

  void compile() { ASSERT_THAT(kiln("compile model.onnx -o model.kiln"), succeeds()); }
};

TEST_F(CommandLineTest, HelpAndVersionGoToStandardOutput) {
  EXPECT_THAT(kiln("--version"), prints(ContainsRegex("[0-9]+\\.[0-9]+\\.[0-9]+")));
  for (const std::string command : {"compile", "run", "bench", "inspect", "emit"}) {
    EXPECT_THAT(kiln("--help"), prints(HasSubstr(command)));
    EXPECT_THAT(kiln(command + " --help"), prints(AllOf(HasSubstr("--target"), HasSubstr("  kiln " + command))));
  }
}

TEST_F(CommandLineTest, AModuleTakesAnyShapeWithinItsRanges) {
  write_subtraction("open.onnx", "rows");
  ASSERT_THAT(kiln("compile open.onnx -o open.kiln --shape a:1..2x3"), succeeds());
  EXPECT_THAT(kiln("inspect open.kiln"), prints(HasSubstr("b: float32[1..2,3]")));
  EXPECT_EQ(nlohmann::json::parse(kiln("inspect open.kiln --json").out)["inputs"][0]["least_shape"].dump(), "[1,3]");
  write_npy("two.npy", floats({2, 3}, {1, 2, 3, 4, 5, 6}));
  write_npy("three.npy", floats({3, 3}, std::vector<float>(9)));
  for (const std::string model : {"open.kiln", "open.onnx --shape a:1..2x3"}) {
    EXPECT_THAT(values_of(run(model + " --input a.npy --input b.npy")), ElementsAre(4, 0, 6));
    EXPECT_THAT(run(model + " --input two.npy --input two.npy").shape, ElementsAre(2, 3));
    EXPECT_THAT(kiln("run " + model + " --input three.npy --input three.npy"), is_bad_input({"1..2", "[3,3]"}));
    EXPECT_THAT(kiln("run " + model + " --input a.npy --input two.npy"), is_bad_input({"'a' is 1", "'b' is 2"}));
  }
  EXPECT_THAT(kiln_run("run open.kiln --input a.npy --input b.npy"), succeeds());
  EXPECT_THAT(kiln_run("bench open.kiln --input three.npy"), is_bad_input({"1..2"}));
  EXPECT_THAT(kiln("compile open.onnx -o open.kiln --shape a:1..2x3 --shape b:1..3x3"), is_bad_input({"'rows'"}));
  EXPECT_THAT(kiln("compile model.onnx -o open.kiln --shape a:1..2x3"), is_bad_input({"[1..2,3]"}));
}

TEST_F(CommandLineTest, Float64InputsAreRoundedWithANote) {
  const std::vector<double> reals = {5.5, 1, 9};
  const auto bytes = std::as_bytes(std::span(reals));
  write_npy("wide.npy", {abi::ElementType::float64, {1, 3}, {bytes.begin(), bytes.end()}});
  compile();
  for (const std::string model : {"model.onnx", "model.kiln"})
    EXPECT_THAT(values_of(run(model + " --input wide.npy --input b.npy")), ElementsAre(4.5, 0, 6));
  EXPECT_THAT(kiln_run("run model.kiln --input wide.npy --input b.npy").errors,
              HasSubstr("note: wide.npy holds float64"));
}

TEST_F(CommandLineTest, VerifyComparesWithExpectedValuesOrAReference) {
  write_npy("y.npy", floats({1, 3}, {4, 0, 6.001f}));
  write_npy("wrong.npy", floats({1, 3}, {4, 1, 6}));
  compile();
  const std::string inputs = " --input a.npy --input b.npy";
  EXPECT_THAT(kiln("verify model.onnx"), prints(HasSubstr("equal")));
  EXPECT_THAT(kiln("verify model.kiln --expect y.npy" + inputs), prints(HasSubstr("relative error 0.00017")));
  EXPECT_EQ(kiln("verify model.kiln --expect y.npy --tolerance 1e-5" + inputs).status, 1);
  EXPECT_THAT(kiln("verify model.kiln"), is_bad_usage({"--expect"}));

  EXPECT_THAT(kiln("verify model.kiln --expect y.npy").errors, HasSubstr("is not given"));

  write_npy("mask.npy", floats({1, 3}, {3e38f, 2, 3}));
  write_npy("masked.npy", floats({1, 3}, {3e38f, 0, 100}));
  EXPECT_EQ(kiln("verify model.kiln --input mask.npy --input b.npy --expect masked.npy").status, 1);

  const Outcome outer = kiln("verify model.onnx --expect wrong.npy" + inputs);
  EXPECT_EQ(outer.status, 1);
  EXPECT_THAT(outer.out, AllOf(HasSubstr("element 1 is 0, not 1"), HasSubstr("node 'rectify' (Relu)")));
  EXPECT_THAT(kiln("verify model.onnx --expect wrong.npy --expect difference=wrong.npy" + inputs).errors,
              HasSubstr("first at node 'subtract' (Sub)"));
}

TEST_F(CommandLineTest, VerifyFindsTheNodeWhereAnOptimisationChangesTheAnswer) {
  // Winograd's rounding differs from a direct sum's, which a tolerance of zero makes a fault.
  std::string weights;
  for (int k = 0; k < 32 * 32 * 9; ++k) weights += fmt::format("float_data: {} ", k % 7 * 0.1 - 0.25);
  const Words shape = {"1", "32", "24", "24"};
  write_onnx("conv.onnx", "input" + value("x", shape) + "output" + value("y", shape) +
                              "initializer {name: 'w' data_type: 1 dims: [32, 32, 3, 3] " + weights + R"(}
      node {name: 'flip' op_type: 'Neg' input: 'x' output: 'a'}
      node {name: 'fold' op_type: 'Abs' input: 'a' output: 'b'}
      node {name: 'filter' op_type: 'Conv' input: ['b', 'w'] output: 'c'}
      node {name: 'rectify' op_type: 'Relu' input: 'c' output: 'y'})");
  EXPECT_THAT(kiln("verify conv.onnx"), succeeds());
  EXPECT_THAT(kiln("verify conv.onnx --tolerance 0").errors, HasSubstr("first at node 'filter' (Conv)"));
}

/// Expects a table of the shapes that examples/train_shapes.py drew, in a picture that is enlarged and moved right.
void expect_demo_shapes(const Outcome& outcome, double zoom, double shift, double tolerance) {
  ASSERT_THAT(outcome, succeeds());
  std::vector<std::pair<std::string, std::vector<double>>> found;
  std::istringstream table(outcome.out.substr(outcome.out.find("bottom") + 6));
  std::vector<double> box(4);
  for (std::string label, score; table >> label >> score >> box[0] >> box[1] >> box[2] >> box[3];) {
    found.push_back({label, {(box[0] - shift) / zoom, box[1] / zoom, (box[2] - shift) / zoom, box[3] / zoom}});
  }
  const auto shape = [&](const std::string& label, const std::vector<double>& edges) {
    return testing::Pair(label, testing::Pointwise(testing::DoubleNear(tolerance), edges));
  };
  EXPECT_THAT(found, testing::UnorderedElementsAre(
                         shape("circle", {16, 263, 162, 409}), shape("circle", {258, 14, 340, 95}),
                         shape("square", {147, 209, 324, 386}), shape("triangle", {374, 366, 482, 465}),
                         shape("triangle", {253, 361, 378, 488}), shape("triangle", {359, 121, 493, 239})));
}

TEST_F(CommandLineTest, TheDemoFindsTheDrawnShapes) {
  std::filesystem::copy(KILN_EXAMPLES, path(""));
  // Each tolerance is three of the model's pixels.
  expect_demo_shapes(kiln("run shapes.onnx --input shapes.png --boxes boxes.png"), 1, 0, 12);
  EXPECT_EQ(decode_picture(read_file(path("boxes.png")), 3).size, (PictureSize{512, 512}));

  const Picture original = decode_picture(read_file(path("shapes.png")), 3);
  write_png("wide.png", pad_center(resize(original, {1080, 1080}, Interpolation::bilinear), {1080, 1920}, 0));
  for (const std::string options : {"--boxes boxes.png", "--frame i420:1080x1920 --detect model"})
    expect_demo_shapes(kiln("run shapes.onnx --input wide.png " + options), 1080.0 / 512, 420, 21);
}

TEST_F(CommandLineTest, BoxesNeedAPicture) {
  EXPECT_THAT(kiln("run model.onnx --input a.npy --input b.npy --boxes boxes.png"), is_bad_usage({"PNG or JPEG"}));
  EXPECT_THAT(kiln("run model.onnx --input a.npy --input b.npy --labels cat"), is_bad_usage({"--boxes"}));
}

TEST_F(CommandLineTest, InputsGoByOrderOrByName) {
  EXPECT_THAT(values_of(run("model.onnx --input a.npy --input b.npy")), ElementsAre(4, 0, 6));
  EXPECT_THAT(values_of(run("model.onnx --input a.npy --input a=b.npy")), ElementsAre(0, 1, 0));
}

TEST_F(CommandLineTest, TakesArchivesAndTensorProtos) {
  write_zip("both.npz", {"b.npy", "a.npy"});
  EXPECT_THAT(values_of(run("model.onnx --input both.npz")), ElementsAre(4, 0, 6));
  write_tensor_proto("b.pb", "dims: [1, 3] data_type: 1 float_data: [0, 0, 1]");
  EXPECT_THAT(values_of(run("model.onnx --input a.npy --input b.pb")), ElementsAre(5, 1, 8));
}

TEST_F(CommandLineTest, PreparesAPictureForAModelOrItsModule) {
  const Words shape = {"1", "3", "1", "1"};
  write_onnx("model.onnx",
             "node {op_type: 'Neg' input: 'x' output: 'y'} input" + value("x", shape) + "output" + value("y", shape));
  compile();
  write_png("row.png", {{1, 3}, 3, {0, 0, 0, 20, 40, 60, 0, 0, 0}});
  const std::string picture = " --input row.png --resize 1 --bgr --scale 1/2 --mean 0,10,20 --std 10";
  EXPECT_THAT(values_of(run("model.onnx" + picture)), ElementsAre(-3, -1, 1));
  EXPECT_THAT(values_of(run("model.kiln" + picture)), ElementsAre(-3, -1, 1));
}

TEST_F(CommandLineTest, PrintsTheLargestValues) {
  EXPECT_THAT(kiln("run model.onnx --input a.npy --input b.npy --top 2"), prints(ContainsRegex(" 2 +6\n +0 +4\n$")));
}

TEST_F(CommandLineTest, MakesUpInputsOnlyWhenAsked) {
  EXPECT_THAT(kiln("run model.onnx --input a.npy"), is_bad_input({"'b'"}));
  EXPECT_THAT(run("model.onnx --input a.npy --synthetic").shape, ElementsAre(1, 3));
}

TEST_F(CommandLineTest, CompilingTwiceGivesTheSameBytes) {
  compile();
  ASSERT_THAT(kiln("compile " + path("model.onnx") + " -o again.kiln"), succeeds());
  EXPECT_TRUE(contents("model.kiln") == contents("again.kiln"));
}

TEST_F(CommandLineTest, BothProgramsGiveAModulesAnswer) {
  compile();
  EXPECT_THAT(values_of(run("model.kiln --input a.npy --input b.npy --threads 3")), ElementsAre(4, 0, 6));
  ASSERT_THAT(kiln_run("run model.kiln --input a.npy --input b.npy --output-dir board"), succeeds());
  EXPECT_EQ(contents("board/output_0.npy"), contents("out/output_0.npy"));
}

TEST_F(CommandLineTest, ContentTellsAModuleFromAModel) {
  compile();
  write("module.onnx", contents("model.kiln"));
  write("onnx.kiln", contents("model.onnx"));
  EXPECT_THAT(values_of(run("module.onnx --input a.npy --input b.npy")), ElementsAre(4, 0, 6));
  EXPECT_THAT(values_of(run("onnx.kiln --input a.npy --input b.npy")), ElementsAre(4, 0, 6));
}

TEST_F(CommandLineTest, OpenDimensionsComeFromTensorsOrFromShape) {
  write_subtraction("open.onnx", "rows");
  write_npy("tall.npy", floats({2, 3}, {1, 2, 3, 4, 5, 6}));
  EXPECT_THAT(run("open.onnx --input tall.npy --input tall.npy").shape, ElementsAre(2, 3));
  ASSERT_THAT(kiln("compile open.onnx -o open.kiln --shape a:2x3 --shape b:[2,3]"), succeeds());
  EXPECT_THAT(run("open.kiln --input tall.npy --input tall.npy").shape, ElementsAre(2, 3));

  const Words shape = {"1", "width"};
  write_onnx("wide.onnx",
             "node {op_type: 'Neg' input: 'x' output: 'y'} input" + value("x", shape) + "output" + value("y", shape));
  EXPECT_THAT(kiln("compile wide.onnx -o wide.kiln"), is_bad_input({"wide.onnx", "'x'", "width", "--shape"}));
}

TEST_F(CommandLineTest, AConstantStopsBeingAnInput) {
  ASSERT_THAT(kiln("compile --const a=a.npy model.onnx -o model.kiln"), succeeds());
  EXPECT_THAT(values_of(run("model.kiln --input b.npy")), ElementsAre(4, 0, 6));
}

TEST_F(CommandLineTest, AnInputThatDecidesAShapeIsReadWhenCompiling) {
  write_onnx("reshape.onnx", "node {op_type: 'Reshape' input: ['x', 'shape'] output: 'y'} input" +
                                 value("x", {"1", "3"}) + "input" + value("shape", {"2"}, 7) + "output" +
                                 value("y", {"rows", "columns"}));
  write_tensor_proto("shape.pb", "dims: 2 data_type: 7 int64_data: [3, 1]");
  EXPECT_THAT(run("reshape.onnx --input a.npy --input shape.pb").shape, ElementsAre(3, 1));
  EXPECT_THAT(kiln("compile reshape.onnx -o open.kiln"), succeeds());
  EXPECT_THAT(run("open.kiln --input a.npy --input shape.pb").shape, ElementsAre(3, 1));

  // A stored module must not take the value again, because it would ignore it.
  EXPECT_THAT(kiln("compile reshape.onnx --input a.npy --input shape.pb -o reshape.kiln").errors,
              HasSubstr("note: the values of 'shape' decide a shape"));
  EXPECT_THAT(run("reshape.kiln --input a.npy").shape, ElementsAre(3, 1));
  EXPECT_THAT(kiln("run reshape.kiln --input a.npy --input shape=shape.pb"), is_bad_input({"'shape'"}));
}

TEST_F(CommandLineTest, BenchReportsAMedianAndAProfile) {
  const Outcome outcome = kiln("bench model.onnx --seconds 0.01 --json");
  ASSERT_THAT(outcome, succeeds());
  EXPECT_TRUE(nlohmann::json::parse(outcome.out).at("median_ms").is_number());
  EXPECT_THAT(kiln("bench model.onnx --seconds 0.01 --profile"), prints(HasSubstr("subtract")));
  EXPECT_GT(nlohmann::json::parse(kiln("bench model.onnx --seconds 0 --profile --json").out).at("peak_gflops"), 0);
}

TEST_F(CommandLineTest, RunsAndBenchesOnARunner) {
  write_file(path("board"), "#!/bin/sh\necho Welcome; echo >>visits; exec '" KILN_RUN_PROGRAM "' worker");
  std::filesystem::permissions(path("board"), std::filesystem::perms::owner_all);
  compile();
  EXPECT_THAT(values_of(run("model.onnx --runner ./board --input a.npy --input b.npy")), ElementsAre(4, 0, 6));
  EXPECT_THAT(kiln("bench model.kiln --runner ./board --seconds 0 --threads 3 --profile"),
              prints(AllOf(HasSubstr("rectify"), HasSubstr("3 threads"))));
  EXPECT_EQ(contents("visits"), "\n\n\n");  // The third measures the peak.
  EXPECT_THAT(kiln("bench model.kiln --runner ./board --device mali"), is_bad_input({"./board", "'mali'"}));
  EXPECT_THAT(kiln("bench model.kiln --runner false"), is_bad_input({"no worker answered"}));
  EXPECT_THAT(kiln("bench model.kiln --runner ./board --runner ./board"), is_bad_usage({"--runner"}));
}

TEST_F(CommandLineTest, BenchWritesAPageWithNamesEscaped) {
  write_onnx("<i>.onnx", "node {name: '<script>' op_type: 'Neg' input: 'x' output: 'y'} input" + value("x", {"9"}) +
                             "output" + value("y", {"9"}));
  EXPECT_THAT(kiln("bench <i>.onnx --seconds 0 --report page.html"), prints(HasSubstr("median")));
  EXPECT_THAT(contents("page.html"), AllOf(HasSubstr("Profile of &lt;i&gt;.onnx"), HasSubstr(">&lt;script&gt;<"),
                                           HasSubstr("Roofline"), testing::Not(HasSubstr("<script"))));
  EXPECT_THAT(kiln("bench model.onnx --seconds 0 --report ./model.onnx").errors, HasSubstr("is the model itself"));
  compile();
}

TEST_F(CommandLineTest, InspectsAModuleForAnyTarget) {
  ASSERT_THAT(kiln("compile model.onnx -o model.kiln --target x86-64-v4 --threads 3"), succeeds());
  EXPECT_THAT(kiln("inspect model.kiln"),
              prints(AllOf(HasSubstr("avx512f"), HasSubstr("a: float32[1,3]"), HasSubstr("Sub + Relu"))));

  const Outcome outcome = kiln("inspect model.kiln --json");
  ASSERT_THAT(outcome, succeeds());
  EXPECT_EQ(kiln("inspect model.onnx --json --target x86-64-v4 --threads 3").out, outcome.out);
  const auto report = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(report.at("target"), "x86-64-v4");
  EXPECT_EQ(report.at("threads"), 3);
  EXPECT_EQ(report.at("outputs").at(0).at("name"), "y");
  EXPECT_GT(report.at("memory").at("code_bytes"), 0);
  const auto& step = report.at("steps").at(0);
  EXPECT_EQ(step.at("kind"), "kernel");
  EXPECT_EQ(step.at("device"), "cpu");
  EXPECT_THAT(step.at("ops").get<Words>(), Contains("Relu"));
}

TEST_F(CommandLineTest, EmitsListingsAndDumpsPasses) {
  ASSERT_THAT(kiln("emit model.onnx -o listings --dump-ir passes"), succeeds());
  EXPECT_THAT(contents("listings/kernels.o"), StartsWith("\177ELF"));
  EXPECT_THAT(contents("listings/kernels.ll"), HasSubstr("define "));
  EXPECT_THAT(contents("listings/kernels.s"), HasSubstr(".globl"));
  EXPECT_THAT(contents("listings/kernels.h"), HasSubstr("void "));
  EXPECT_FALSE(std::filesystem::is_empty(path("passes")));
}

TEST_F(CommandLineTest, InspectShowsDevicesAndCopies) {
  for (const std::string target : {"opencl", "intel-gpu", "mali", "cuda"}) {
    const Outcome outcome = kiln("inspect model.onnx --json --target " + target);
    ASSERT_THAT(outcome, succeeds());
    EXPECT_EQ(outcome.errors, "") << "nothing fell back";
    const auto inspection = nlohmann::json::parse(outcome.out);
    Words kinds;
    for (const auto& step : inspection.at("steps")) {
      kinds.push_back(step.at("kind"));
      EXPECT_EQ(step.at("device"), target == "cuda" ? "cuda" : "opencl");
    }
    ASSERT_THAT(kinds, ElementsAre("copy", "copy", "kernel", "copy"));
    EXPECT_GE(inspection["steps"][2].at("work_group_size"), 1);
    EXPECT_EQ(inspection["steps"][3].at("to"), "cpu");
    EXPECT_EQ(inspection["steps"][3].at("bytes"), 12);
    EXPECT_GT(inspection.at("gpu").at("arena_bytes"), 0);
  }
  EXPECT_THAT(kiln("inspect model.onnx --target mali"),
              prints(AllOf(HasSubstr("copy from cpu to opencl"), HasSubstr("the input 'b'"), HasSubstr("work-group"))));
}

TEST_F(CommandLineTest, SaysWhatFellBackAndWhy) {
  const Outcome outcome = kiln("compile model.onnx -o model.kiln --target opencl --cpu-ops Relu,MaxPool");
  EXPECT_THAT(outcome.errors, StartsWith("note: running on the CPU: Relu (named in --cpu-ops); Sub (too little work"));
  EXPECT_THAT(kiln("inspect model.kiln"), prints(HasSubstr("cpu: named in --cpu-ops")));
  EXPECT_THAT(values_of(run("model.kiln --input a.npy --input b.npy")), ElementsAre(4, 0, 6));
}

TEST_F(CommandLineTest, EmitsGpuSource) {
  ASSERT_THAT(kiln("emit model.onnx -o listings --target opencl"), succeeds());
  ASSERT_THAT(kiln("emit model.onnx -o listings --target cuda"), succeeds());
  EXPECT_THAT(contents("listings/kernels.cl"), HasSubstr("kernel "));
  EXPECT_THAT(contents("listings/kernels.cu"), HasSubstr("__global__"));
  EXPECT_FALSE(std::filesystem::exists(path("listings/kernels.o")));
}

TEST_F(CommandLineTest, ALayerThatOverflowsFloat16IsNamedAndCanBeKept) {
  const Words shape = {"1", "2"};
  write_onnx("gain.onnx", "input" + value("x", shape) + "output" + value("y", shape) + R"(
      initializer {name: 'up' data_type: 1 dims: [2, 2] float_data: [512, 0, 0, 512]}
      initializer {name: 'down' data_type: 1 dims: [2, 2] float_data: [0.5, 0, 0, 0.25]}
      node {name: 'raise' op_type: 'MatMul' input: ['x', 'up'] output: 'high'}
      node {name: 'lower' op_type: 'MatMul' input: ['high', 'down'] output: 'y'})");
  std::filesystem::create_directory(path("samples"));
  EXPECT_THAT(kiln("inspect gain.onnx --precision fp16 --calibrate samples"), is_bad_input({"samples", "no samples"}));
  write_npy("samples/quiet.npy", floats({1, 2}, {1, 2}));
  write_npy("loud.npy", floats({1, 2}, {1024, 2}));
  const std::string half = "verify gain.onnx --precision fp16 --input loud.npy ";
  EXPECT_THAT(kiln(half), is_bad_input({"'raise' (MatMul)", "65,504", "--keep-fp32"}));
  EXPECT_THAT(kiln(half + "--keep-fp32 raise"), succeeds());
  EXPECT_THAT(kiln(half + "--calibrate samples"), is_bad_input({"'raise'"}));
  write_npy("samples/louder.npy", floats({1, 2}, {1, 20}));
  EXPECT_THAT(kiln(half + "--calibrate samples"), succeeds());

  EXPECT_THAT(kiln(half + "--keep-fp32 rise"), is_bad_usage({"'rise'"}));
  EXPECT_THAT(kiln("inspect gain.onnx --keep-fp32 raise"), is_bad_usage({"no effect"}));
  EXPECT_THAT(kiln("inspect gain.onnx --calibrate samples"), is_bad_usage({"no effect"}));
  EXPECT_THAT(kiln("inspect gain.onnx --precision bf16 --target rpi5"),
              is_bad_usage({"no bfloat16", "--precision fp16"}));
}

TEST_F(CommandLineTest, BadGpuOptionsAreNamed) {
  EXPECT_THAT(kiln("inspect model.onnx --cpu-ops Relu"), is_bad_usage({"no GPU", "--target opencl"}));
  EXPECT_THAT(kiln("inspect model.onnx --target mali --precision fp8"), is_bad_usage({"fp16, fp32"}));
  EXPECT_THAT(kiln("inspect model.onnx --target cuda:sm_52 --precision fp16"), is_bad_usage({"sm_52", "sm_53"}));
  EXPECT_THAT(kiln("inspect model.onnx --target mali --cpu-ops Relu,maxpool"), is_bad_usage({"'maxpool'", "MaxPool"}));
  for (const std::string architecture : {"", "87", "sm_", "sm_87x", "sm_20", "sm_99999999999"})
    EXPECT_THAT(kiln("inspect model.onnx --target cuda:" + architecture), is_bad_usage({"cuda:sm_87"}));
  compile();
  EXPECT_THAT(kiln("run model.kiln --precision fp32"), is_bad_usage({"--precision", "already compiled"}));
  EXPECT_THAT(kiln("run model.kiln --cpu-ops Relu"), is_bad_usage({"--cpu-ops", "already compiled"}));
}

TEST_F(CommandLineTest, BadUsageGetsStatusTwo) {
  for (const char* arguments : {"", "bake", "compile model.onnx", "run", "run model.onnx --fast",
                                "run model.onnx --threads -1", "run model.onnx --top 0", "run model.onnx --std 0"}) {
    EXPECT_EQ(kiln(arguments).status, 2) << arguments;
  }
  EXPECT_THAT(kiln("inspect model.onnx --target z80"), is_bad_usage({"z80", "host, x86-64-v2, x86-64-v3, x86-64-v4"}));
  EXPECT_THAT(kiln("inspect model.onnx --shape 1x3"), is_bad_usage({"--shape", "1x3x640x640"}));
  EXPECT_THAT(kiln("inspect model.onnx --shape a:1x3 --shape a:2x3"), is_bad_usage({"'a' twice"}));
  EXPECT_THAT(kiln("inspect model.onnx --const a.npy"), is_bad_usage({"NAME=FILE"}));
  EXPECT_THAT(kiln("run model.onnx --layout chw"), is_bad_usage({"nchw, nhwc"}));
  EXPECT_THAT(kiln("compile model.onnx -o ./model.onnx"), is_bad_usage({"the model itself"}));
}

TEST_F(CommandLineTest, CompileOptionsAreNotIgnoredForAModule) {
  compile();
  EXPECT_THAT(kiln("run model.kiln --target host"), is_bad_usage({"--target", "already compiled"}));
  EXPECT_THAT(kiln("bench model.kiln --shape a:1x3"), is_bad_usage({"--shape"}));
  EXPECT_THAT(kiln("bench model.kiln --dump-ir passes"), is_bad_usage({"--dump-ir"}));
  EXPECT_THAT(kiln("inspect model.kiln --const a=a.npy"), is_bad_usage({"--const"}));
  EXPECT_THAT(kiln("inspect model.kiln --threads 2"), is_bad_usage({"--threads"}));
  EXPECT_THAT(kiln("emit model.kiln -o listings"), is_bad_input({"model.kiln", "already compiled"}));
}

TEST_F(CommandLineTest, BadModelsAreNamed) {
  compile();
  cut_short("model.kiln");
  cut_short("model.onnx");
  write("empty.onnx", "");
  write("page.onnx", "<html>Not found</html>");
  write("page.kiln", "<html>Not found</html>");
  std::filesystem::create_directory(path("folder.onnx"));
  for (const std::string file : {"absent.onnx", "absent.kiln", "model.onnx", "model.kiln", "empty.onnx", "page.onnx",
                                 "page.kiln", "folder.onnx", "a.npy"}) {
    EXPECT_THAT(kiln("inspect " + file), is_bad_input({file}));
    EXPECT_THAT(kiln("bench " + file), is_bad_input({file}));
  }
}

TEST_F(CommandLineTest, ListsEveryUnsupportedOperatorAtOnce) {
  write_onnx("odd.onnx", "input" + value("x", {"1"}) + "output" + value("z", {"1"}) + R"(
      node {op_type: 'Glaze' input: 'x' output: 'y'}
      node {op_type: 'Fire' input: 'y' output: 'z'})");
  EXPECT_THAT(kiln("compile odd.onnx -o odd.kiln"), is_bad_input({"odd.onnx", "Glaze", "Fire"}));
}

TEST_F(CommandLineTest, BadTensorsAreNamed) {
  compile();
  write_npy("long.npy", floats({1, 4}, {1, 2, 3, 4}));
  write_tensor_proto("whole.pb", "dims: [1, 3] data_type: 7 int64_data: [1, 2, 3]");
  write("cut.npy", contents("b.npy").substr(0, contents("b.npy").size() - 1));
  for (const std::string command : {"run model.onnx --input a.npy ", "run model.kiln --input a.npy "}) {
    EXPECT_THAT(kiln(command + "--input long.npy"), is_bad_input({"'b'", "[1,4]", "[1,3]"}));
    EXPECT_THAT(kiln(command + "--input whole.pb"), is_bad_input({"'b'", "int64", "float32"}));
    EXPECT_THAT(kiln(command + "--input c=b.npy"), is_bad_input({"'c'"}));
    EXPECT_THAT(kiln(command + "--input b.npy --input b.npy"), is_bad_input({"input"}));
    EXPECT_THAT(kiln(command + "--input cut.npy"), is_bad_input({"cut.npy"}));
    EXPECT_THAT(kiln(command + "--input absent.npy"), is_bad_input({"absent.npy"}));
  }
}

TEST_F(CommandLineTest, AFailureLeavesExistingOutputsAlone) {
  write("output_0.npy", "precious");
  EXPECT_EQ(kiln("run model.onnx --input a.npy --output-dir .").status, 1);
  EXPECT_EQ(contents("output_0.npy"), "precious");

  write("model.kiln", "precious");
  cut_short("model.onnx");
  EXPECT_EQ(kiln("compile model.onnx -o model.kiln").status, 1);
  EXPECT_EQ(contents("model.kiln"), "precious");
}

TEST_F(CommandLineTest, AnUnwritableOutputIsNamed) {
  EXPECT_THAT(kiln("compile model.onnx -o a.npy/model.kiln"), is_bad_input({"a.npy/model.kiln"}));
  EXPECT_THAT(kiln("emit model.onnx -o a.npy"), is_bad_input({"a.npy"}));
}

TEST_F(CommandLineTest, AnOptionWithoutEffectIsAnError) {
  write_onnx("picture.onnx", "node {op_type: 'Neg' input: 'x' output: 'y'} input" + value("x", {"1", "1", "2", "2"}) +
                                 "output" + value("y", {"1", "1", "2", "2"}));
  write_png("grey.png", {{2, 2}, 1, {1, 2, 3, 4}});
  for (const std::string option :
       {"--mean 0.5", "--std 0.5", "--scale 1", "--bgr", "--interpolation bilinear", "--resize 4", "--crop 2"}) {
    EXPECT_THAT(kiln("compile picture.onnx --input grey.png -o out.kiln " + option),
                is_bad_usage({option.substr(0, option.find(' ')), "no effect"}));
  }
  EXPECT_THAT(kiln("run picture.onnx --input grey.png --bgr"), is_bad_input({"--bgr", "grey"}));
  EXPECT_THAT(kiln("bench model.onnx --interpolation bilinear"), is_bad_input({"picture options"}));
  EXPECT_THAT(kiln("inspect model.onnx --cpu-ops Relu"), is_bad_usage({"--cpu-ops", "no GPU"}));
  EXPECT_THAT(kiln("tune model.onnx --log log.jsonl --device mali"), is_bad_usage({"--device", "no GPU"}));
}

TEST_F(CommandLineTest, VerifyAllowsAQuantisedModelTheStepsThatRoundingCanMove) {
  write_onnx("steps.onnx", "input" + value("x", {"1000"}) + "output" + value("y", {"1000"}) + R"(
      initializer {name: 's' data_type: 1 float_data: 1}
      node {op_type: 'QuantizeLinear' input: ['x', 's'] output: 'q'}
      node {op_type: 'DequantizeLinear' input: ['q', 's'] output: 'y'})");
  write_npy("x.npy", floats({1000}, std::vector<float>(1000, 100.499F)));
  std::vector<float> expected(1000, 100);
  for (const int steps : {1, 5}) {
    expected[0] = static_cast<float>(100 + steps);
    write_npy("y.npy", floats({1000}, expected));
    EXPECT_EQ(kiln("verify steps.onnx --input x.npy --expect y.npy").status, steps == 1 ? 0 : 1);
  }
}

TEST_F(CommandLineTest, AProfileCountsNoWorkThatWasNotDone) {
  write_onnx("few.onnx", "input" + value("x", {"100000"}) + "input" + value("i", {"1"}, 7) + "output" +
                             value("y", {"n"}) + "output" + value("one", {"1"}) + R"(
      node {op_type: 'IsNaN' input: 'x' output: 'none'}
      node {op_type: 'Compress' input: ['x', 'none'] output: 'kept'}
      node {name: 'square' op_type: 'Mul' input: ['kept', 'kept'] output: 'y'}
      node {name: 'pick' op_type: 'Gather' input: ['x', 'i'] output: 'one'})");
  int seen = 0;
  for (const auto& step : nlohmann::json::parse(kiln("bench few.onnx --profile --json --seconds 0").out)
                              .value("steps", nlohmann::json())) {
    if (std::ranges::count(step["nodes"], "square") + std::ranges::count(step["nodes"], "pick") == 0) continue;
    EXPECT_LT(step["flops"], 10) << step;
    EXPECT_LT(step["bytes"], 100) << step;
    ++seen;
  }
  EXPECT_GE(seen, 2);
}

#ifndef KILN_SANITIZE  // The sanitizers reserve terabytes.
TEST_F(CommandLineTest, RunningOutOfAddressSpaceIsNoBug) {
  write("limited.sh", "ulimit -v 1500000; exec '" KILN_PROGRAM "' run op:gemm,n=20000");
  EXPECT_THAT(execute("/bin/sh", "limited.sh"), is_bad_input({"memory"}));
}
#endif

}  // namespace
}  // namespace kiln
