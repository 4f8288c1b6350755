// The reason for the back end: a convolution's register tile must become a loop of nothing but useful work.
#include <gmock/gmock.h>

#include <map>
#include <sstream>

#include "passes/expand_math.h"
#include "tests/codegen/batch.h"

namespace kiln {
namespace {

struct Tile {
  int level;
  int64_t pixels;
  int64_t vectors;
  int64_t unroll;  ///< Of the loop over input channels.
  int64_t lanes;
};

void PrintTo(const Tile& tile, std::ostream* out) {
  *out << fmt::format("v{}_{}x{}_of_{}_unrolled_{}", tile.level, tile.pixels, tile.vectors, tile.lanes, tile.unroll);
}

enum class Epilogue : uint8_t { relu, silu };

/// A channels-last 3×3 convolution with a bias. A task is one row, and padding narrows the loop over kernel rows.
Kernel convolution(const Tile& tile, Epilogue epilogue) {
  constexpr int64_t height = 3;
  constexpr int64_t channels = 16;
  const int64_t width = 2 * tile.pixels;
  const int64_t filters = tile.vectors * tile.lanes;
  const Tensor x = placeholder("x", float32, {height * (width + 2) * channels});
  const Tensor weights = placeholder("weights", float32, {9 * channels * filters});
  const Tensor bias = placeholder("bias", float32, {filters});
  const Tensor y = placeholder("y", float32, {height * width * filters});
  const Tensor totals = placeholder("totals", float32, {tile.pixels * filters});
  const Expr row = axis("row", height);
  const Expr column = axis("column", 2);
  const Expr r = axis("r", 3);
  const Expr s = axis("s", 3);
  const Expr c = axis("c", channels / tile.unroll);

  std::vector<Stmt> clear;
  std::vector<Stmt> accumulate;
  std::vector<Stmt> finish;
  for (int64_t u = 0; u < tile.unroll; ++u) {
    for (int64_t p = 0; p < tile.pixels; ++p) {
      for (int64_t f = 0; f < filters; f += tile.lanes) {
        const Expr channel = c * tile.unroll + u;
        const Expr pixel = column * tile.pixels + p;
        const Expr input = x[{((row + r - 1) * (width + 2) + pixel + s) * channels + channel}];
        const Expr weight = load_lanes(weights, ((r * 3 + s) * channels + channel) * filters + f, tile.lanes);
        const Expr total = load_lanes(totals, p * filters + f, tile.lanes);
        accumulate.push_back(store_lanes(totals, p * filters + f, fma(input, weight, total)));
        if (u > 0) continue;
        clear.push_back(store_lanes(totals, p * filters + f, broadcast(constant(float32, 0.0), tile.lanes)));
        const Expr sum = total + load_lanes(bias, f, tile.lanes);
        const Expr activated = epilogue == Epilogue::relu ? max(sum, 0) : sum / (1 + exp(-sum));
        finish.push_back(store_lanes(y, (row * width + pixel) * filters + f, activated));
      }
    }
  }
  const Stmt window = loop(r, max(1 - row, 0), min(height + 1 - row, 3),
                           loop(s, 0, 3, loop(c, 0, channels / tile.unroll, block(accumulate))));
  const Stmt body = loop(column, 0, 2, make(Allocate{totals, block({block(clear), window, block(finish)})}));
  return {"convolution", {x, weights, bias, y}, row, height, expand_math(body)};
}

bool is_jump(const std::string& line) {
  return line.starts_with("\tj") || line.starts_with("\tb.") || line.starts_with("\tcb");
}

/// The instructions from the head of the innermost loop to its first jump.
std::vector<std::string> inner_loop(const std::string& assembly) {
  std::istringstream lines(assembly.substr(assembly.find("Inner Loop Header")));
  std::vector<std::string> instructions;
  for (std::string line; std::getline(lines, line) && !is_jump(line);) {
    if (line.starts_with('\t')) instructions.push_back(line.substr(1));
  }
  return instructions;
}

std::string kind_of(const std::string& instruction) {
  const auto has = [&](const char* text) { return instruction.find(text) != std::string::npos; };
  if (has("%rsp") || has("Spill") || has("Reload")) return "stack";
  if (instruction.starts_with("vfmadd")) return "fma";
  if (!instruction.starts_with('v')) return "scalar";
  return has("), %") && (has("vmov") || has("vbroadcast")) ? "load" : "other";
}

class Microkernel : public testing::TestWithParam<Tile> {};

TEST_P(Microkernel, InnerLoopHasOnlyLoadsAndFmas) {
  const Tile& tile = GetParam();
  for (const auto& [epilogue, tuning] :
       {std::pair(Epilogue::relu, "generic"), std::pair(Epilogue::silu, "icelake-server"),
        std::pair(Epilogue::silu, "znver3")}) {
    Target target = x86_64_level(tile.level);
    target.tune_cpu = tuning;
    const CpuCode code = generate_cpu_code({convolution(tile, epilogue)}, target, true);
    std::map<std::string, int64_t> counts;
    std::string listing;
    for (const std::string& instruction : inner_loop(code.assembly)) {
      ++counts[kind_of(instruction)];
      listing += "\n" + instruction;
    }
    SCOPED_TRACE(tuning + listing);
    EXPECT_EQ(counts["fma"], tile.pixels * tile.vectors * tile.unroll);
    EXPECT_LE(counts["load"], (tile.pixels + tile.vectors) * tile.unroll);
    EXPECT_LE(counts["scalar"], 3);  // Two increments and a comparison.
    EXPECT_EQ(counts["stack"], 0);
    EXPECT_EQ(counts["other"], 0);
  }
}

TEST_P(Microkernel, AgreesWithTheInterpreter) {
  Batch batch;
  batch.add(convolution(GetParam(), Epilogue::relu));
  batch.expect_agreement_with_interpreter();
}

TEST(NeonMicrokernel, InnerLoopMultipliesByElementAndSpillsNothing) {
  for (const Tile& tile : {Tile{0, 6, 4, 1, 4}, Tile{0, 6, 4, 4, 4}, Tile{0, 8, 3, 2, 4}, Tile{0, 12, 2, 1, 4}}) {
    for (const char* core : {"generic", "cortex-a72", "cortex-a76"}) {
      Target target = aarch64_target();
      target.tune_cpu = core;
      const std::vector<std::string> instructions =
          inner_loop(generate_cpu_code({convolution(tile, Epilogue::silu)}, target, true).assembly);
      SCOPED_TRACE(core + testing::PrintToString(tile));
      EXPECT_THAT(instructions, testing::Contains(testing::ContainsRegex(R"(^fmla.*\.s\[)"))
                                    .Times(static_cast<int>(tile.pixels * tile.vectors * tile.unroll)));
      EXPECT_THAT(instructions, testing::Each(testing::Not(testing::ContainsRegex("Spill|Reload|^dup|^mov.v"))));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Tiles, Microkernel,
                         testing::Values(Tile{4, 6, 4, 1, 16}, Tile{4, 6, 4, 4, 16}, Tile{4, 14, 2, 1, 16},
                                         Tile{4, 14, 2, 2, 16}, Tile{4, 9, 3, 1, 16}, Tile{4, 9, 3, 4, 16},
                                         Tile{4, 12, 1, 2, 12}, Tile{3, 6, 2, 1, 8}, Tile{3, 6, 2, 4, 8},
                                         Tile{3, 4, 3, 1, 8}, Tile{3, 4, 3, 2, 8}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace kiln
