// Operators that move elements or make constants.

#include <fmt/format.h>

#include <limits>

#include "ir/schedule.h"
#include "tests/ops/operator_test.h"

namespace kiln::test {
namespace {

constexpr int64_t most = std::numeric_limits<int64_t>::max();
constexpr int64_t least = std::numeric_limits<int64_t>::min();

Snippet reshape(const Extents& from, const Extents& to) {
  return {14, "y = Reshape(x, s)", {{"x", counting(from)}}, {{"s", integers(to)}}};
}

TEST(Reshape, KeepsTheOrderBetweenAnyTwoShapes) {
  const std::vector<Extents> shapes = {{24}, {2, 3, 4}, {6, 4}, {4, 6}, {1, 2, 1, 12, 1}, {3, 2, 2, 2}};
  for (const Extents& from : shapes) {
    for (const Extents& to : shapes) EXPECT_TRUE(gives(reshape(from, to), counting(to)));
  }
  EXPECT_TRUE(gives(reshape({1, 1}, {}), counting({})));
}

TEST(Reshape, LeavesUntouchedDimensionsAPlainIndex) {
  const Stage stage = reshape({5, 6, 7}, {5, 2, 3, 7}).graph().nodes[0].definition.stage();
  const Index& i = stage.axes;
  EXPECT_EQ(index_of(stage.value), (Index{i[0], i[1] * 3 + i[2], i[3]}));
}

TEST(Reshape, ResolvesZeroAndMinusOne) {
  EXPECT_TRUE(gives(reshape({2, 3, 4}, {0, -1}), counting({2, 12})));
  EXPECT_TRUE(gives(reshape({0, 4}, {-1, 2}), counting({0, 2})));
  EXPECT_TRUE(gives({14, "y = Reshape<allowzero=1>(x, s)", {{"x", counting({0, 4})}, {"s", integers({3, 0})}}},
                    counting({3, 0})));
  EXPECT_TRUE(is_refused(reshape({6}, {4, -1}), "float32[6] cannot take the shape [4,-1]"));
  EXPECT_TRUE(is_refused(reshape({6}, {6, 0}), "cannot take the shape"));
  EXPECT_TRUE(is_refused(reshape({6}, {-1, -1}), "cannot take the shape [-1,-1]"));
  EXPECT_TRUE(is_refused(reshape({6}, {most, most}), "too large"));
}

TEST(Reshaping, SqueezesUnsqueezesAndFlattens) {
  const NamedArrays inputs = {{"x", counting({1, 3, 1, 2})}, {"axes", integers({-1, 0})}};
  EXPECT_TRUE(gives({13, "y = Squeeze(x)", inputs}, counting({3, 2})));
  EXPECT_TRUE(gives({11, "y = Squeeze<axes=[-2]>(x)", inputs}, counting({1, 3, 2})));
  EXPECT_TRUE(is_refused({13, "y = Squeeze(x, axes)", inputs}, "dimension 3 of float32[1,3,1,2] is not 1"));
  EXPECT_TRUE(gives({13, "y = Unsqueeze(x, axes)", inputs}, counting({1, 1, 3, 1, 2, 1})));
  EXPECT_TRUE(gives({13, "y = Flatten<axis=4>(x)", inputs}, counting({6, 1})));
  EXPECT_TRUE(gives({13, "y = Flatten<axis=-1>(x)", inputs}, counting({3, 2})));
}

TEST(Dropout, PassesThroughUnlessTraining) {
  const NamedArrays inputs = {{"x", counting({2})}, {"ratio", floats({}, {0.5})}, {"on", array_of(boolean, {}, {1})}};
  EXPECT_TRUE(gives({7, "d = Dropout<ratio=0.5>(x)  y = Identity(d)", inputs}, counting({2})));
  EXPECT_TRUE(gives({13, "d, y = Dropout(x, ratio)", inputs}, array_of(boolean, {2}, {1, 1})));
  EXPECT_TRUE(is_refused({13, "y = Dropout(x, ratio, on)", inputs}, "training is not supported"));
}

Snippet slice(int64_t start, int64_t end, int64_t step, int64_t extent = 5) {
  return {13,
          "y = Slice(x, start, end, , step)",
          {{"x", counting({extent})}},
          {{"start", integers({start})}, {"end", integers({end})}, {"step", integers({step})}}};
}

TEST(Slice, ClampsInBothDirections) {
  EXPECT_TRUE(gives(slice(1, most, 2), floats({1, 3})));
  EXPECT_TRUE(gives(slice(-2, -1, 1), floats({3})));
  EXPECT_TRUE(gives(slice(most, least, -2), floats({4, 2, 0})));
  EXPECT_TRUE(gives(slice(3, 0, -1), floats({3, 2, 1})));
  EXPECT_TRUE(gives(slice(3, 0, least), floats({3})));
  EXPECT_TRUE(gives(slice(3, 1, 1), counting({0})));
  EXPECT_TRUE(gives(slice(most, least, -1, 0), counting({0})));
  EXPECT_TRUE(is_view(slice(most, least, -2)));
  EXPECT_TRUE(is_refused(slice(0, 1, 0), "a step is 0"));
  EXPECT_TRUE(
      gives({9, "y = Slice<starts=[1], ends=[9], axes=[1]>(x)", {{"x", counting({2, 2})}}}, floats({2, 1}, {1, 3})));
}

TEST(Split, ReadsItsSizesAsEachOpsetHasThem) {
  const NamedArrays inputs = {{"x", counting({5})}, {"sizes", integers({1, 4})}};
  EXPECT_TRUE(gives({11, "a, y = Split<split=[3,2]>(x)", inputs}, floats({3, 4})));
  EXPECT_TRUE(gives({13, "a, y = Split(x, sizes)", inputs}, floats({1, 2, 3, 4})));
  EXPECT_TRUE(gives({18, "a, b, y = Split<num_outputs=3>(x)", inputs}, floats({4})));
  EXPECT_TRUE(is_refused({13, "a, y = Split(x)", inputs}, "2 equal parts"));
  EXPECT_TRUE(is_refused({11, "a, y = Split<split=[6,-1]>(x)", inputs}, "sizes [6,-1]"));
}

TEST(Movement, TransposesJoinsAndRepeats) {
  const NamedArrays inputs = {{"x", counting({2, 1, 2})}, {"empty", counting({2, 0, 2})}, {"s", integers({1, 2, 1})}};
  const Array doubled = floats({2, 2, 2}, {0, 1, 0, 1, 2, 3, 2, 3});
  EXPECT_TRUE(gives({13, "y = Transpose(x)", inputs}, floats({2, 1, 2}, {0, 2, 1, 3})));
  EXPECT_TRUE(gives({13, "y = Transpose<perm=[1,2,0]>(x)", inputs}, floats({1, 2, 2}, {0, 2, 1, 3})));
  EXPECT_TRUE(is_refused({13, "y = Transpose<perm=[0,0,1]>(x)", inputs}, "listed twice"));
  EXPECT_TRUE(gives({13, "y = Concat<axis=-2>(x, empty, x)", inputs}, doubled));
  EXPECT_TRUE(is_refused({13, "y = Concat<axis=0>(x, empty)", inputs}, "cannot be joined along axis 0"));
  EXPECT_TRUE(gives({13, "y = Expand(x, s)", inputs}, doubled));
  EXPECT_TRUE(gives({13, "y = Tile(x, s)", {{"x", counting({1, 2, 1})}, inputs[2]}}, floats({1, 4, 1}, {0, 1, 0, 1})));
}

TEST(Movement, ExchangesDepthAndSpace) {
  const NamedArrays inputs = {{"x", counting({1, 8, 1, 1})}};
  EXPECT_TRUE(gives({13, "y = DepthToSpace<blocksize=2>(x)", inputs}, floats({1, 2, 2, 2}, {0, 2, 4, 6, 1, 3, 5, 7})));
  EXPECT_TRUE(gives({13, R"(y = DepthToSpace<blocksize=2, mode="CRD">(x))", inputs}, counting({1, 2, 2, 2})));
  EXPECT_TRUE(gives({13, "d = DepthToSpace<blocksize=2>(x)  y = SpaceToDepth<blocksize=2>(d)", inputs},
                    counting({1, 8, 1, 1})));
  EXPECT_TRUE(is_refused({13, "y = DepthToSpace<blocksize=3>(x)", inputs}, "do not fill blocks"));
}

Snippet pad(const std::string& mode, int64_t before, int64_t after) {
  return {19,
          fmt::format(R"(y = Pad<mode="{}">(x, p))", mode),
          {{"x", floats({1, 2, 3})}, {"p", integers({before, after})}}};
}

TEST(Pad, FillsInEveryMode) {
  EXPECT_TRUE(gives(pad("constant", 1, -1), floats({0, 1, 2})));
  EXPECT_TRUE(gives(pad("edge", 2, 1), floats({1, 1, 1, 2, 3, 3})));
  EXPECT_TRUE(gives(pad("reflect", 4, 1), floats({1, 2, 3, 2, 1, 2, 3, 2})));
  EXPECT_TRUE(gives(pad("wrap", 4, 1), floats({3, 1, 2, 3, 1, 2, 3, 1})));
  EXPECT_TRUE(gives(pad("wrap", -1, 2), floats({2, 3, 2, 3})));
  EXPECT_TRUE(is_refused(pad("constant", -2, -2), "remove more than all"));
  EXPECT_TRUE(is_refused(pad("edge", -3, 1), "an empty dimension"));
  EXPECT_TRUE(is_refused(pad("constant", most, most), "too large"));
}

TEST(Pad, ReadsItsArgumentsAsEachOpsetHasThem) {
  const NamedArrays inputs = {
      {"x", counting({2, 1})}, {"p", integers({1, 0})}, {"v", floats({}, {9})}, {"a", integers({-1})}};
  EXPECT_TRUE(gives({10, "y = Pad<pads=[0,1,0,0], value=9.0>(x)", inputs}, floats({2, 2}, {9, 0, 9, 1})));
  EXPECT_TRUE(gives({18, "y = Pad(x, p, v, a)", inputs}, floats({2, 2}, {9, 0, 9, 1})));
}

TEST(Gather, GivesTheSameForKnownAndRunTimeIndices) {
  const NamedArrays data = {{"x", counting({2, 3})}};
  const NamedArrays indices = {{"i", array_of(int32, {2, 2}, {2, -3, 1, -1})}};
  const Array expected = floats({2, 2, 2}, {2, 0, 1, 2, 5, 3, 4, 5});
  EXPECT_TRUE(gives({13, "y = Gather<axis=1>(x, i)", data, indices}, expected));
  EXPECT_TRUE(gives({13, "y = Gather<axis=1>(x, i)", {data[0], indices[0]}}, expected));
}

TEST(Gather, IsAViewForAProgression) {
  const Snippet backwards{13, "y = Gather(x, i)", {{"x", counting({6})}}, {{"i", integers({-1, 3, 1})}}};
  EXPECT_TRUE(gives(backwards, floats({5, 3, 1})));
  EXPECT_TRUE(is_view(backwards));
}

TEST(Gather, AnIndexOutOfRangeNamesTheNode) {
  for (const int64_t index : {int64_t{3}, int64_t{-4}, most, least}) {
    const NamedArrays inputs = {{"x", counting({3})}, {"i", integers({index})}};
    for (const std::string op : {"Gather", "GatherElements", "GatherND"}) {
      EXPECT_TRUE(is_refused({13, "y = " + op + "(x, i)", inputs}, "node 'y' (" + op + "): an index is out of range"));
      EXPECT_TRUE(is_refused({13, "y = " + op + "(x, i)", {inputs[0]}, {inputs[1]}}, "out of range"));
    }
  }
  EXPECT_TRUE(is_refused({13, "y = Gather(x, i)", {{"x", counting({0})}, {"i", integers({0})}}}, "out of range"));
}

TEST(Gather, SelectsElementsAndTuples) {
  const NamedArrays inputs = {
      {"x", counting({2, 3})}, {"i", array_of(int64, {2, 2}, {1, 2, 0, -2})}, {"j", array_of(int64, {2, 1}, {2, 0})}};
  EXPECT_TRUE(gives({13, "y = GatherElements<axis=1>(x, i)", inputs}, floats({2, 2}, {1, 2, 3, 4})));
  EXPECT_TRUE(gives({13, "y = GatherND(x, i)", inputs}, floats({5, 1})));
  EXPECT_TRUE(gives({13, "y = GatherND<batch_dims=1>(x, j)", inputs}, floats({2, 3})));
}

TEST(Constants, ComeFromAttributesAndShapes) {
  const NamedArrays inputs = {{"x", counting({2, 1, 3})}};
  EXPECT_TRUE(gives({13, "y = Constant<value=int32[2] {4, 5}>()"}, array_of(int32, {2}, {4, 5})));
  EXPECT_TRUE(gives({13, "y = Constant<value_float=1.5>()"}, floats({}, {1.5})));
  EXPECT_TRUE(gives({13, "y = Constant<value_ints=[1,2]>()"}, integers({1, 2})));
  EXPECT_TRUE(is_refused({13, R"(y = Constant<value_string="a">())"}, "strings are not supported"));
  EXPECT_TRUE(gives({15, "y = Shape<start=-2, end=9>(x)", inputs}, integers({1, 3})));
  EXPECT_TRUE(gives({15, "y = Size(x)", inputs}, array_of(int64, {}, {6})));
  EXPECT_TRUE(gives({15, "s = Shape<end=1>(x)  y = ConstantOfShape<value=int64[1] {7}>(s)", inputs}, integers({7, 7})));
  EXPECT_TRUE(is_refused({15, "y = ConstantOfShape(s)", {{"s", integers({1 << 20, 1 << 19})}}}, "limit of 4 GiB"));
}

TEST(Range, StopsBeforeItsLimit) {
  const auto range = [](const Array& start, const Array& limit, const Array& delta) {
    return Snippet{11, "y = Range(a, b, c)", {{"a", start}, {"b", limit}, {"c", delta}}};
  };
  EXPECT_TRUE(gives(range(floats({1}), floats({2}), floats({0.375})), floats({1, 1.375, 1.75})));
  EXPECT_TRUE(gives(range(integers({10}), integers({4}), integers({-2})), integers({10, 8, 6})));
  EXPECT_TRUE(gives(range(integers({4}), integers({10}), integers({-2})), integers({})));
  EXPECT_TRUE(gives(range(integers({least}), integers({most}), integers({most})), integers({least, -1, most - 1})));
  EXPECT_TRUE(is_refused(range(floats({0}), floats({infinity}), floats({1})), "too many elements"));
  EXPECT_TRUE(is_refused(range(integers({0}), integers({1}), integers({0})), "delta is 0"));
}

}  // namespace
}  // namespace kiln::test
