// Running one small model, compiled once, on each back end and at many lengths.
//
//   using Sorting = BackEndTest;
//   KILN_ON_EVERY_BACK_END(Sorting);
//
//   TEST_P(Sorting, Works) {
//     const Runner run = compile({17, cut("x", "all", "n") + "y = ...", {{"all", Array(float32, {longest()})}, ...}});
//     for (const int64_t n : lengths_around({32, 1024}, longest())) ... run({values_of_length_n, integers({n})}) ...
//   }
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "graph/passes/mark_fallbacks.h"
#include "ir/target/target.h"
#include "tests/support/arrays.h"
#include "tests/support/random.h"
#include "tests/support/reference_run.h"

namespace kiln::test {

/// `interpreter` and `threads` set about half of the knobs at random.
enum class BackEnd : uint8_t {
  evaluator,    ///< The graph as imported, which interprets the routines' CPU forms with every access checked.
  interpreter,  ///< The steps for a GPU of four lanes, so that short inputs reach every level. Races are caught.
  host,         ///< Machine code for one thread.
  threads,      ///< Machine code for several.
  device,       ///< The device of tests/gpu/harness/device.h.
};
void PrintTo(BackEnd back_end, std::ostream* out);

/// Gives a model's outputs, at their actual shapes, for one array per input. An array that is smaller than its input
/// goes in the first corner, and the rest is filled with large numbers. A failed check throws a `std::exception`.
using Runner = std::function<std::vector<Array>(const std::vector<Array>&)>;

class BackEndTest : public testing::TestWithParam<BackEnd> {
 protected:
  static Target target();
  /// The most elements that the back end gets through quickly: over a million, or a few thousand if it interprets.
  static int64_t longest();
  /// The snippet's inputs give only types and capacities. `outputs` are names, separated by spaces.
  static Runner compile(const Snippet& snippet, const std::string& outputs = "y", const OperatorSet& cpu_ops = {});
};

#define KILN_ON_EVERY_BACK_END(suite)                                                                              \
  INSTANTIATE_TEST_SUITE_P(                                                                                        \
      , suite,                                                                                                     \
      testing::Values(BackEnd::evaluator, BackEnd::interpreter, BackEnd::host, BackEnd::threads, BackEnd::device), \
      testing::PrintToStringParamName())

/// Nodes that make `result` the start of `whole` along `axis`. `length` names an int64 input of shape [1].
std::string cut(const std::string& result, const std::string& whole, const std::string& length, int64_t axis = 0);

/// 0, 1, `most`, and each of `sizes` with its two neighbours, as far as they are within `most`. The longest is first,
/// so that later runs find its leftovers in memory.
std::vector<int64_t> lengths_around(const std::vector<int64_t>& sizes, int64_t most);

/// Whole numbers from -`spread` to `spread`, so that ties abound and sums are exact. On average one in `rarity` is
/// instead an infinity, NaN or -0; none is if `rarity` is 0.
std::vector<double> awkward_values(Random& random, int64_t count, int64_t spread, size_t rarity);

}  // namespace kiln::test
