#include "ir/target/boards.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "support/text.h"

namespace kiln {
namespace {

constexpr auto known_boards = std::to_array<Board>({
    {"rpi-zero2", "Raspberry Pi Zero 2 W, with a 64-bit system", "aarch64", "", "cortex-a53", 4, 32, 128},
    {"rpi4", "Raspberry Pi 4, with a 64-bit system", "aarch64", "", "cortex-a72", 4, 32, 256},
    {"rpi5", "Raspberry Pi 5", "aarch64", "dotprod fullfp16", "cortex-a76", 4, 64, 512},
    {"rk3399", "Rockchip RK3399", "aarch64", "", "cortex-a72", 2, 32, 512},
    {"rk3399-gpu", "Rockchip RK3399 with its Mali-T860", "aarch64", "", "cortex-a72", 2, 32, 512, "mali", 4, "midgard"},
    {"rk3566", "Rockchip RK3566 or RK3568", "aarch64", "dotprod fullfp16", "cortex-a55", 4, 32, 128},
    {"rk3566-gpu", "Rockchip RK3566 or RK3568 with its Mali-G52", "aarch64", "dotprod fullfp16", "cortex-a55", 4, 32,
     128, "mali", 1, "bifrost"},
    {"rk3588", "Rockchip RK3588", "aarch64", "dotprod fullfp16", "cortex-a76", 4, 64, 512},
    {"rk3588-gpu", "Rockchip RK3588 with its Mali-G610", "aarch64", "dotprod fullfp16", "cortex-a76", 4, 64, 512,
     "mali", 4, "valhall"},
    {"imx8mp", "NXP i.MX 8M Plus", "aarch64", "", "cortex-a53", 4, 32, 128},
    {"n100", "Intel N100", "x86-64-v3", "avxvnni", "gracemont", 4, 32, 512},
    {"n100-gpu", "Intel N100 with its UHD Graphics", "x86-64-v3", "avxvnni", "gracemont", 4, 32, 512, "intel-gpu", 24},
    {"jetson-nano", "NVIDIA Jetson Nano with its GPU", "aarch64", "", "cortex-a57", 4, 32, 512, "cuda:sm_53", 1},
    {"jetson-orin", "NVIDIA Jetson Orin Nano with its GPU", "aarch64", "dotprod fullfp16", "cortex-a78", 6, 64, 256,
     "cuda:sm_87", 8},
});

}  // namespace

std::span<const Board> boards() { return known_boards; }

const Board* find_board(std::string_view name) {
  const auto* found = std::ranges::find(known_boards, name, &Board::name);
  return found == known_boards.end() ? nullptr : found;
}

std::string target_file_of(const Board& board) {
  std::string text = fmt::format(R"({{
  "version": 1,
  "cpu": "{}",
  "core": "{}",
  "cores": {},
  "l1_bytes": {},
  "l2_bytes": {})",
                                 board.cpu, board.core, board.cores, board.l1_kib << 10, board.l2_kib << 10);
  if (!board.features.empty())
    text += fmt::format(",\n  \"features\": [\"{}\"]", joined(split_at(board.features, ' '), "\", \""));
  if (!board.gpu.empty())
    text += fmt::format(",\n  \"gpu\": \"{}\",\n  \"compute_units\": {}", board.gpu, board.compute_units);
  if (!board.mali_generation.empty()) text += fmt::format(",\n  \"mali_generation\": \"{}\"", board.mali_generation);
  return text + "\n}\n";
}

}  // namespace kiln
