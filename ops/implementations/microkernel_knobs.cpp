#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "ir/byte_operations.h"
#include "ops/implementations/gpu/thread_tiles.h"
#include "ops/implementations/halves.h"
#include "ops/implementations/microkernel.h"
#include "ops/implementations/tiling.h"

namespace kiln {
namespace {

// Every core that Kiln targets is close to these figures.
constexpr double multiply_adds_per_cycle = 2;
constexpr double loads_per_cycle = 2;
constexpr double multiply_add_latency = 4;
constexpr double l2_bytes_per_cycle = 24;

constexpr int64_t most_rows = 16;
/// Each length of a partial tile has its own code, whose total grows with the square of this.
constexpr int64_t most_open_rows = 8;
constexpr int64_t most_vectors = 8;
constexpr int64_t held_steps = 4;  ///< In the register of a row.

/// Whether `smmla` is there, and each row's words come in adjacent pairs, as its loads need.
bool takes_pairs(const ProductSize& size, const Target& target) {
  return size.dot && target.has(Feature::i8mm) && size.rows > 1 && size.columns > 2 && size.depth > 1 &&
         size.has_dense_depth;
}

/// Whether NEON's registers take the tile, one for each row and two for weights. An in-order core loads further ahead.
bool holds_rows(int64_t rows, int64_t vectors, const ProductSize& size, const Target& target) {
  // A lane of halves comes only from the first 16 registers, of which LLVM gives eight to the sums.
  if (size.type == float16 && rows > 8) return false;
  return target.has(Feature::armv8) && size.type.is_float() && size.conversion != LeftConversion::to_bf16 && rows > 1 &&
         rows * vectors + rows + (target.is_in_order ? 3 : 2) <= target.vector_registers;
}

int64_t registers_for(int64_t rows, int64_t vectors, const ProductSize& size, const Target& target) {
  if (holds_rows(rows, vectors, size, target)) return rows * vectors + rows + 2;
  if (takes_pairs(size, target)) return round_up(rows, 2) * vectors + 2 * vectors + 2;
  if (size.dot == Op::pair_dot) return rows * vectors + (rows == 1 ? 1 : vectors) + 2;
  if (size.dot && !target.has_dot()) {
    // Both operands are held as two halves, except by pmaddubsw. Two more registers hold products or a constant.
    const int64_t halves = size.dot == Op::short_dot && !target.has(Feature::armv8) ? 1 : 2;
    return rows * vectors + halves * ((rows == 1 ? 1 : vectors) + 1) + 2;
  }
  // One holds the broadcast, and without FMA another holds each product. A single row uses each loaded vector once.
  return rows * vectors + (rows == 1 ? 1 : vectors) + (target.has_fma() ? 1 : 2);
}

double cycles_per_step(int64_t rows, int64_t vectors, const ProductSize& size, const Target& target) {
  if (rows == 0 || vectors == 0) return 0;
  const double arithmetic = real((size.widens_weights ? rows + 1 : rows) * vectors) / multiply_adds_per_cycle;
  const double steps_in_load =
      holds_rows(rows, vectors, size, target) ? real(held_steps) / (target.is_in_order ? 2 : 1) : 1;
  const double loads = (real(rows) / steps_in_load + real(vectors)) / loads_per_cycle;
  const double streaming = static_cast<double>(vectors * target.vector_bytes) / l2_bytes_per_cycle;
  // Loads never overlap the arithmetic perfectly, so of two tiles with equal limits the squarer one wins.
  return std::max({arithmetic, loads, streaming, multiply_add_latency}) + 0.25 * loads;
}

/// Sums become bytes four vectors at a time, and fewer take as long. Three need a store of their own kind too.
double narrowing_per_step(int64_t vectors, const ProductSize& size) {
  constexpr double cycles_per_register = 6;
  const int64_t registers = ceil_divide(vectors, word_bytes) + (vectors % word_bytes == 3 ? 1 : 0);
  return size.dot ? cycles_per_register * real(size.rows * registers) / real(size.taps * size.depth) : 0;
}

/// The cost of one step over a whole line, partial tiles included.
double cycles_per_line(int64_t rows, int64_t vectors, const ProductSize& size, const Target& target) {
  const int64_t all_vectors = ceil_divide(size.columns, target.lanes(size.type));
  const auto panel = [&](int64_t width) {
    const int64_t whole_tiles = size.rows / rows;
    return static_cast<double>(whole_tiles) * cycles_per_step(rows, width, size, target) +
           cycles_per_step(size.rows % rows, width, size, target) + narrowing_per_step(width, size);
  };
  const int64_t whole_panels = all_vectors / vectors;
  return static_cast<double>(whole_panels) * panel(vectors) + panel(all_vectors % vectors);
}

Microkernel cheapest_tile(const ProductSize& size, const Target& target, int64_t widest = most_vectors) {
  Microkernel best{.lanes = target.lanes(size.type)};
  for (int64_t vectors = 1; vectors <= std::min(widest, ceil_divide(size.columns, best.lanes)); ++vectors) {
    for (int64_t rows = 1; rows <= std::min(size.has_open_rows ? most_open_rows : most_rows, size.rows); ++rows) {
      if (registers_for(rows, vectors, size, target) > target.vector_registers) break;
      if (takes_pairs(size, target) && rows % 2 == 1 && rows < size.rows) continue;
      if (cycles_per_line(rows, vectors, size, target) >= cycles_per_line(best.rows, best.vectors, size, target))
        continue;
      best.rows = rows;
      best.vectors = vectors;
    }
  }
  return best;
}

/// The ways to cut the depth evenly, into chunks that are still worth a trip through memory.
std::vector<int64_t> chunk_counts(const ProductSize& size) {
  constexpr int64_t least_depth = 16;
  constexpr int64_t most_chunks = 64;
  const int64_t least = least_chunks(size);
  std::vector<int64_t> counts = counts_up_to(std::max(least, std::min(size.depth / least_depth, most_chunks)));
  std::erase_if(counts, [&](int64_t count) { return count < least || size.depth % count != 0; });
  return counts;
}

/// Chooses the loops around a tile, so that the weights in use, the weights being prefetched and the rows that stream
/// past all fit in L2.
void choose_blocks(Microkernel& kernel, const ProductSize& size, const Target& target) {
  const int64_t room = target.l2_bytes / 4;
  const int64_t panels = ceil_divide(size.columns, kernel.width());
  const int64_t panel_bytes = size.taps * size.depth * kernel.width() * size.weight_bytes();
  const int64_t row_tiles = size.lines * ceil_divide(size.rows, kernel.rows);
  const int64_t row_units = size.lines > 1 ? size.lines : row_tiles;

  kernel.chunks = least_chunks(size);
  if (2 * panel_bytes > 3 * room && row_tiles > 1) {
    for (const int64_t count : chunk_counts(size)) {
      if (panel_bytes / kernel.chunks > room / 2) kernel.chunks = count;
    }
  }
  if (kernel.chunks > 1) {
    const int64_t unit_bytes =
        (size.lines > 1 ? size.rows : kernel.rows) * kernel.width() * std::max(size.type.bytes(), float32.bytes());
    kernel.row_block = ceil_divide(row_units, ceil_divide(row_units * unit_bytes, room / 4));
    // A second block would fetch all the weights again, if the image were a little larger than expected.
    if (size.has_open_rows) kernel.row_block = std::max(kernel.row_block, room / 4 / unit_bytes);
  }
  const int64_t blocks_for_cache = ceil_divide(panels, std::max<int64_t>(1, room / panel_bytes));
  const int64_t tasks = size.is_part_of_task ? 1 : tasks_wanted(target);
  const int64_t blocks_for_threads = ceil_divide(tasks, size.batches * ceil_divide(row_units, kernel.row_block));
  kernel.column_block = ceil_divide(panels, std::max(blocks_for_cache, blocks_for_threads));

  // With many rows, each weight is used so often that waiting for it once costs nothing.
  kernel.prefetch = !size.is_part_of_task && 1 < row_tiles && row_tiles <= 256;
}

/// The time until the last thread ends, as a multiple of an even share.
double imbalance_of(const Microkernel& kernel, const ProductSize& size, const Target& target) {
  const int64_t row_units = size.lines > 1 ? size.lines : ceil_divide(size.rows, kernel.rows);
  const int64_t all_vectors = ceil_divide(size.columns, kernel.lanes);
  const int64_t task_vectors = std::min(kernel.column_block * kernel.vectors, all_vectors);
  const int64_t task_units = std::min(kernel.row_block, row_units);
  const int64_t tasks = size.batches * ceil_divide(all_vectors, task_vectors) * ceil_divide(row_units, task_units);
  // Among many tasks, the short ones at the edges fill the gaps.
  if (tasks >= tasks_wanted(target)) return 1;
  return real(round_up(tasks, target.threads()) * task_vectors * task_units) /
         real(size.batches * all_vectors * row_units);
}

/// The cheapest tile, unless a narrower one gives the threads equal shares of its few panels.
Microkernel default_kernel(const ProductSize& size, const Target& target) {
  const auto within = [&](int64_t widest) {
    Microkernel kernel = cheapest_tile(size, target, widest);
    choose_blocks(kernel, size, target);
    return kernel;
  };
  const auto cycles = [&](const Microkernel& kernel) {
    return cycles_per_line(kernel.rows, kernel.vectors, size, target) * imbalance_of(kernel, size, target);
  };
  Microkernel best = within(most_vectors);
  const int64_t vectors = size.batches * size.lines * size.rows * ceil_divide(size.columns, best.lanes);
  if (target.threads() == 1 || size.is_part_of_task || !is_worth_threads(vectors * size.taps * size.depth)) return best;
  for (int64_t widest = best.vectors - 1; widest > 0; --widest) {
    if (const Microkernel narrower = within(widest); cycles(narrower) < 0.95 * cycles(best)) best = narrower;
  }
  return best;
}

std::vector<Knob> knobs_of_tile(const Microkernel& kernel, const ProductSize& size, const Target& target) {
  int64_t unroll = kernel.rows * kernel.vectors > 16 ? 2 : 4;
  if (holds_rows(kernel.rows, kernel.vectors, size, target)) {
    // An in-order core waits for the first loads of each iteration.
    unroll = target.is_in_order && size.depth / least_chunks(size) >= 64 ? 2 * held_steps : held_steps;
  }
  if (size.depth <= 4) unroll = size.depth;
  return {{"rows", counts_up_to(std::min(most_rows, size.rows)), kernel.rows},
          {"vectors", counts_up_to(std::min(most_vectors, ceil_divide(size.columns, kernel.lanes))), kernel.vectors},
          {"unroll", doublings_up_to(std::min<int64_t>(8, size.depth), unroll), unroll}};
}

}  // namespace

int64_t least_chunks(const ProductSize& size) {
  return size.type == float16 ? least_half_chunks(size.taps, size.depth) : 1;
}

double cycles_per_step(const ProductSize& size, const Target& target) {
  const Microkernel kernel = cheapest_tile(size, target);
  return cycles_per_line(kernel.rows, kernel.vectors, size, target);
}

std::vector<Knob> register_tile_knobs(const ProductSize& size, const Target& target) {
  return knobs_of_tile(cheapest_tile(size, target), size, target);
}

std::vector<Knob> microkernel_knobs(const ProductSize& size, const Target& target) {
  const Microkernel kernel = default_kernel(size, target);
  const int64_t row_units = size.lines > 1 ? size.lines : ceil_divide(size.rows, kernel.rows);
  const int64_t panels = ceil_divide(size.columns, kernel.width());
  std::vector<Knob> knobs = knobs_of_tile(kernel, size, target);
  knobs.insert(knobs.end(), {{"chunks", chunk_counts(size), kernel.chunks},
                             {"column_block", doublings_up_to(panels, kernel.column_block), kernel.column_block},
                             {"row_block", doublings_up_to(row_units, kernel.row_block), kernel.row_block},
                             {"prefetch", {0, 1}, kernel.prefetch ? 1 : 0}});
  // Only a product that uses each weight a few times waits for memory.
  if (size.lines * size.rows <= most_rows && size.depth >= 64)
    knobs.push_back({"streams", {0, 1}, size.rows <= kernel.rows ? 1 : 0});
  return knobs;
}

OrRefusal<Microkernel> microkernel_from(const KnobValues& knobs, const ProductSize& size, const Target& target) {
  const auto enough_lanes = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size.columns)));
  const bool has_pairs = takes_pairs(size, target);
  const Microkernel kernel{
      .rows = round_up(knobs.at("rows"), has_pairs ? 2 : 1),
      .vectors = knobs.at("vectors"),
      .lanes = std::min(target.lanes(size.type), enough_lanes),
      .unroll = knobs.at("unroll"),
      .chunks = knobs.at("chunks"),
      .column_block = knobs.at("column_block"),
      .row_block = knobs.at("row_block"),
      .streams = !has_pairs && knobs.contains("streams") && knobs.at("streams") != 0 ? knobs.at("unroll") : 1,
      .prefetch = knobs.at("prefetch") != 0,
      .has_pairs = has_pairs,
      .holds_rows = holds_rows(knobs.at("rows"), knobs.at("vectors"), size, target)};
  const int64_t registers = registers_for(kernel.rows, kernel.vectors, size, target);
  if (registers <= target.vector_registers) return kernel;
  return Refusal{fmt::format("a tile of {} rows by {} vectors needs {} registers, and the target has {}", kernel.rows,
                             kernel.vectors, registers, target.vector_registers)};
}

}  // namespace kiln
