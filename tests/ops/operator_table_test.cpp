#include "ops/operator_table.h"

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "tests/ops/operator_test.h"

namespace kiln::test {
namespace {

TEST(OperatorTable, RefusesWhatAnOperatorDidNotRead) {
  const NamedArrays inputs = {{"x", counting({2})}};
  EXPECT_TRUE(is_refused({13, "y = Relu<alpha=1.0>(x)", inputs}, "unexpected attribute 'alpha'"));
  EXPECT_TRUE(is_refused({13, "y = Relu(x, x)", inputs}, "unexpected input 1"));
  EXPECT_TRUE(is_refused({13, "y, z = Relu(x)", inputs}, "unexpected output 1"));
}

TEST(OperatorTable, RefusesWhatIsMissingOrOfAnotherKind) {
  const NamedArrays inputs = {{"x", counting({2})}};
  EXPECT_TRUE(is_refused({13, "y = Add(x)", inputs}, "input 1 is missing"));
  EXPECT_TRUE(is_refused({13, "y = Concat(x)", inputs}, "attribute 'axis' is missing"));
  EXPECT_TRUE(is_refused({13, "y = Elu<alpha=1>(x)", inputs}, "'alpha' is an integer, but must be a float"));
  EXPECT_TRUE(is_refused({13, "y = ArgMax<keepdims=2>(x)", inputs}, "must be 0 or 1"));
  EXPECT_TRUE(is_refused({13, "y = HardSwish(x)", inputs}, "does not exist before opset 14"));
}

TEST(OperatorTable, MatchesTheDocumentation) {
  std::stringstream page;
  page << std::ifstream(KILN_OPERATORS_PAGE).rdbuf();
  const std::string introduction = page.str().substr(0, page.str().find("\n### "));
  ASSERT_THAT(introduction, testing::HasSubstr(fmt::format("opsets {} to {}", oldest_opset, newest_opset)));

  const std::string expected = introduction + operator_reference();
  if (std::getenv("KILN_UPDATE_DOCS")) {
    std::ofstream(KILN_OPERATORS_PAGE) << expected;
    page.str(expected);
  }
  EXPECT_EQ(page.str(), expected) << "run this test with KILN_UPDATE_DOCS=1 to rewrite the tables";
}

}  // namespace
}  // namespace kiln::test
