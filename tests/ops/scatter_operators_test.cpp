#include <algorithm>

#include <fmt/format.h>
#include <string>

#include "tests/ops/operator_test.h"

namespace kiln::test {
namespace {

Snippet with_duplicates(const std::string& reduction) {
  return {18,
          fmt::format(R"(y = ScatterElements<reduction="{}">(x, i, u))", reduction),
          {{"x", floats({1, 2, 3, 4})}, {"i", integers({1, -1, 1})}, {"u", floats({7, 0, 5})}}};
}

TEST(ScatterElements, AppliesUpdatesInOrder) {
  EXPECT_TRUE(gives(with_duplicates("none"), floats({1, 5, 3, 0})));
  EXPECT_TRUE(gives(with_duplicates("add"), floats({1, 14, 3, 4})));
  EXPECT_TRUE(gives(with_duplicates("mul"), floats({1, 70, 3, 0})));
  EXPECT_TRUE(gives(with_duplicates("min"), floats({1, 2, 3, 0})));
  EXPECT_TRUE(gives(with_duplicates("max"), floats({1, 7, 3, 4})));
}

TEST(ScatterElements, FollowsItsAxis) {
  const NamedArrays inputs = {
      {"x", counting({2, 3})}, {"i", array_of(int32, {1, 2}, {1, 0})}, {"u", floats({1, 2}, {10, 20})}};
  EXPECT_TRUE(gives({11, "y = ScatterElements(x, i, u)", inputs}, floats({2, 3}, {0, 20, 2, 10, 4, 5})));
  EXPECT_TRUE(gives({9, "y = Scatter<axis=-1>(x, i, u)", inputs}, floats({2, 3}, {20, 10, 2, 3, 4, 5})));
}

TEST(ScatterElements, ReadsExpandedIndicesOnceForEachSlice) {
  const Snippet snippet{
      13,
      "e = Expand(i, s)  c = Cast<to=6>(e)  y = ScatterElements(x, c, u)",
      {{"x", Array(float32, {3, 5})}, {"i", Array::of_integers({3, 1}, {2, 0, -1})}, {"u", counting({3, 4})}},
      {{"s", integers({3, 4})}}};
  EXPECT_TRUE(gives(snippet, floats({3, 5}, {4, 5, 6, 7, 0, 0, 0, 0, 0, 0, 8, 9, 10, 11, 0})));
  const Graph graph = snippet.graph();
  const auto is_routine = [](const Node& node) { return node.definition.is_routine(); };
  EXPECT_EQ(std::ranges::find_if(graph.nodes, is_routine)->value.capacity(), (Extents{3, 1}));
}

TEST(ScatterElements, CombinesBoolsLogically) {
  const NamedArrays inputs = {
      {"x", array_of(boolean, {3}, {0, 1, 1})}, {"i", integers({0, 1, 2})}, {"u", array_of(boolean, {3}, {1, 1, 0})}};
  EXPECT_TRUE(
      gives({16, R"(y = ScatterElements<reduction="add">(x, i, u))", inputs}, array_of(boolean, {3}, {1, 1, 1})));
  EXPECT_TRUE(
      gives({16, R"(y = ScatterElements<reduction="mul">(x, i, u))", inputs}, array_of(boolean, {3}, {0, 1, 0})));
}

TEST(ScatterElements, RefusesWhatDoesNotFit) {
  const auto scatter = [](const Array& indices, const Array& updates) {
    return Snippet{13, "y = ScatterElements(x, i, u)", {{"x", counting({2, 1})}, {"i", indices}, {"u", updates}}};
  };
  EXPECT_TRUE(is_refused(scatter(Array::of_integers({1, 1}, {2}), counting({1, 1})), "(ScatterElements): an index"));
  EXPECT_TRUE(is_refused(scatter(Array::of_integers({1, 1}, {-3}), counting({1, 1})), "out of range"));
  EXPECT_TRUE(is_refused(scatter(Array::of_integers({1, 1}, {0}), counting({2, 1})), "do not fit"));
  EXPECT_TRUE(is_refused(scatter(Array::of_integers({1, 2}, {0, 0}), counting({1, 2})), "do not fit"));
  EXPECT_TRUE(is_refused(scatter(integers({0}), counting({1})), "do not fit"));
}

TEST(ScatterND, WritesElementsAndSlices) {
  EXPECT_TRUE(
      gives({11,
             "y = ScatterND(x, i, u)",
             {{"x", counting({2, 2})}, {"i", Array::of_integers({2, 2}, {1, 0, 0, -1})}, {"u", floats({7, 8})}}},
            floats({2, 2}, {0, 8, 7, 3})));
  const NamedArrays rows = {
      {"x", counting({2, 4})}, {"i", Array::of_integers({1, 2, 1}, {0, -2})}, {"u", counting({1, 2, 4})}};
  EXPECT_TRUE(gives({11, "y = ScatterND(x, i, u)", rows}, floats({2, 4}, {4, 5, 6, 7, 4, 5, 6, 7})));
  EXPECT_TRUE(
      gives({16, R"(y = ScatterND<reduction="add">(x, i, u))", rows}, floats({2, 4}, {4, 7, 10, 13, 4, 5, 6, 7})));
}

TEST(ScatterND, ChecksEachEntryOfATuple) {
  const auto scatter = [](const Array& indices, const Array& updates) {
    return Snippet{13, "y = ScatterND(x, i, u)", {{"x", counting({2, 2})}, {"i", indices}, {"u", updates}}};
  };
  EXPECT_TRUE(is_refused(scatter(Array::of_integers({1, 2}, {0, 2}), floats({1})), "(ScatterND): an index"));
  EXPECT_TRUE(is_refused(scatter(Array::of_integers({1, 3}, {0, 0, 0}), floats({1})), "do not fit"));
  EXPECT_TRUE(is_refused(scatter(Array::of_integers({1, 1}, {0}), counting({1, 3})), "do not fit"));
}

}  // namespace
}  // namespace kiln::test
