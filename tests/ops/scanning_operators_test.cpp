// Known values and refusals. The tests in tests/routines run these operators on every back end.
#include "tests/ops/operator_test.h"

namespace kiln::test {
namespace {

TEST(CumSum, FoldsConstants) {
  const NamedArrays constants = {{"x", counting({2, 3})}, {"axis", array_of(int32, {}, {-1})}};
  EXPECT_TRUE(gives({14, "y = CumSum(x, axis)", {}, constants}, floats({2, 3}, {0, 1, 3, 3, 7, 12})));
  EXPECT_TRUE(
      gives({14, "y = CumSum<exclusive=1, reverse=1>(x, axis)", {}, constants}, floats({2, 3}, {3, 2, 0, 9, 5, 0})));
}

TEST(CumSum, NeedsOneAxisThatExists) {
  EXPECT_TRUE(is_refused({14, "y = CumSum(x, a)", {{"x", counting({2, 3})}}, {{"a", integers({0, 1})}}}, "2 axes"));
  EXPECT_TRUE(is_refused({14, "y = CumSum(x, a)", {{"x", counting({2, 3})}}, {{"a", integers({2})}}}, "axis"));
}

TEST(NonZero, OfAConstantHasAFixedShape) {
  const Snippet snippet{13, "y = NonZero(x)", {}, {{"x", floats({2, 2}, {-0.0, not_a_number, 3, 0})}}};
  EXPECT_TRUE(gives(snippet, Array::of_integers({2, 2}, {0, 1, 1, 0})));
  EXPECT_TRUE(snippet.graph().outputs[0].value.has_fixed_shape());
}

TEST(NonZero, TakesAnEmptyTensor) {
  EXPECT_TRUE(gives({13, "y = NonZero(x)", {{"x", counting({2, 0})}}}, Array(int64, {2, 0})));
}

TEST(Compress, KeepsItsCountWhenAnotherDimensionIsEmpty) {
  const NamedArrays inputs = {{"x", counting({3, 0})}, {"c", array_of(boolean, {3}, {1, 0, 1})}};
  EXPECT_TRUE(gives({11, "y = Compress<axis=0>(x, c)", inputs}, counting({2, 0})));
  EXPECT_TRUE(gives({11, "y = Compress(x, c)", inputs}, counting({0})));
}

TEST(Compress, NeedsAListOfBools) {
  EXPECT_TRUE(is_refused({11, "y = Compress(x, c)", {{"x", counting({2})}, {"c", Array(boolean, {1, 2})}}}, "a list"));
  EXPECT_TRUE(is_refused({11, "y = Compress(x, x)", {{"x", counting({2})}}}, "must be bool"));
}

}  // namespace
}  // namespace kiln::test
