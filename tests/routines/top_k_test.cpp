#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "tests/routines/harness.h"
#include "tests/routines/stable_order.h"

namespace kiln::test {
namespace {

struct Request {
  size_t axis = 0;
  bool largest = true;

  [[nodiscard]] std::string node() const {
    return fmt::format("v, y = TopK<axis={}, largest={}>(x, k)", axis, largest ? 1 : 0);
  }
};

/// The values and the indices.
std::vector<Array> expected_top(const Array& x, int64_t k, const Request& request) {
  const std::vector<double> all = x.reals();
  const int64_t length = x.shape()[request.axis];
  const int64_t inner = element_count(std::span(x.shape()).subspan(request.axis + 1));
  Extents shape = x.shape();
  shape[request.axis] = k;
  std::vector<double> values(element_count(shape));
  std::vector<int64_t> indices(values.size());
  for (int64_t row = 0; row * k < std::ssize(values); ++row) {
    std::vector<double> line(length);
    for (int64_t i = 0; i < length; ++i) line[i] = all[(row / inner * length + i) * inner + row % inner];
    const std::vector<int64_t> order = stable_order(line, request.largest);
    for (int64_t i = 0; i < k; ++i) {
      indices[(row / inner * k + i) * inner + row % inner] = order[i];
      values[(row / inner * k + i) * inner + row % inner] = line[order[i]];
    }
  }
  return {array_of(x.type(), shape, values), Array::of_integers(shape, indices)};
}

testing::AssertionResult is_top(const std::vector<Array>& actual, const Array& x, int64_t k,
                                const Request& request = {}) {
  const std::vector<Array> expected = expected_top(x, k, request);
  testing::AssertionResult result = is_close(actual[1], expected[1]);
  if (result) result = is_close(actual[0], expected[0], 0);
  return result << " for the first " << k << " of " << to_string(x.shape());
}

class TopK : public BackEndTest {
 protected:
  Array sample(Type type, const Extents& shape, int64_t spread = 1000) {
    std::vector<double> values = awkward_values(random_, element_count(shape), spread, type.is_float() ? 200 : 0);
    if (!type.is_float() && !type.is_signed())
      std::ranges::for_each(values, [&](double& value) { value += static_cast<double>(spread); });
    return array_of(type, shape, values);
  }

  /// With k as torchvision writes it: the lesser of `most` and a run-time length.
  void check_lengths(int64_t most, int64_t capacity, const std::vector<int64_t>& sizes) {
    const Runner run = compile({17,
                                cut("x", "all", "n") + "s = Shape(x)  k = Min(s, most)  " + Request{}.node(),
                                {{"all", Array(float32, {capacity})}, {"n", integers({0})}},
                                {{"most", integers({most})}}},
                               "v y");
    for (const int64_t length : lengths_around(sizes, capacity)) {
      const Array x = sample(float32, {length}, length % 2 == 0 ? 10 : 1'000'000);
      EXPECT_TRUE(is_top(run({x, integers({length})}), x, std::min(most, length)));
    }
  }

  static void check_fixed(const Array& x, int64_t k, const Request& request) {
    const Runner run = compile({17, request.node(), {{"x", x}}, {{"k", integers({k})}}}, "v y");
    EXPECT_TRUE(is_top(run({x}), x, k, request));
  }

 private:
  Random random_{seeds(1)[0]};
};
KILN_ON_EVERY_BACK_END(TopK);

TEST_P(TopK, TakesAFewOfAnyLength) { check_lengths(5, std::min<int64_t>(longest(), 50'000), {5, 32, 256, 4096, 8192}); }
TEST_P(TopK, TakesHundredsOfAShortRow) { check_lengths(300, 3234, {8, 16, 32, 256, 300, 600, 1024}); }
TEST_P(TopK, TakesHundredsOfAnyLength) {
  check_lengths(1000, std::min<int64_t>(longest(), 150'000), {1000, 4096, 8192});
}
TEST_P(TopK, SortsAllOfAnyLength) { check_lengths(longest(), longest(), {8, 32, 512, 1024, 2048, 8192, 16384}); }

TEST_P(TopK, TakesKFromAnInput) {
  const Array x = sample(float32, {2, 700});
  const Request request{.axis = 1, .largest = false};
  const Runner run = compile({17, request.node(), {{"x", x}, {"k", integers({1})}}}, "v y");
  for (const int64_t k : {700, 0, 1, 2, 3, 17, 350, 699}) EXPECT_TRUE(is_top(run({x, integers({k})}), x, k, request));
  for (const int64_t k : {int64_t{-1}, int64_t{701}, INT64_MAX, INT64_MIN}) {
    EXPECT_THAT([&] { run({x, integers({k})}); }, testing::ThrowsMessage<std::exception>(testing::HasSubstr("TopK")));
  }
  EXPECT_TRUE(is_top(run({x, integers({4})}), x, 4, request));
}

TEST_P(TopK, WorksAlongAnyAxis) {
  const Array x = sample(float32, {3, 40, 5}, 4);
  check_fixed(x, 3, {.axis = 0});
  check_fixed(x, 20, {.axis = 1, .largest = false});
  check_fixed(x, 1, {.axis = 2});
}

TEST_P(TopK, WorksOnSeveralLongRows) {
  if (longest() < 100'000) GTEST_SKIP() << "too slow to interpret";
  const Array x = sample(float32, {17'001, 3});
  for (const int64_t k : {1, 40, 9'000}) check_fixed(x, k, {.axis = 0, .largest = k != 40});
}

TEST_P(TopK, CopesWithOrderedAndConstantRows) {
  const int64_t length = std::min<int64_t>(longest() / 3, 20'000);
  std::vector<double> values(3 * length, 7);
  std::iota(values.begin(), values.begin() + length, 0);
  std::iota(values.rbegin(), values.rbegin() + length, 0);
  for (const int64_t k : {3, 50}) check_fixed(floats({3, length}, values), k, {.axis = 1});
}

TEST_P(TopK, TakesEveryTypeOfNumber) {
  for (const Type type : {int8, uint8, int32, int64, uint64, float64}) {
    check_fixed(sample(type, {2, 150}, 100), type.bits == 8 ? 4 : 30, {.axis = 1, .largest = type != int64});
  }
}

TEST(TopKOrder, ReachesTheEndsOfEachType) {
  const auto order = [](const Array& x) {
    return Snippet{17, "v, y = TopK<largest=0>(x, k)", {{"x", x}}, {{"k", integers({x.size()})}}}.y().integers();
  };
  using testing::ElementsAre;
  EXPECT_THAT(order(integers({INT64_MAX, INT64_MIN, INT64_MAX - 1, 0})), ElementsAre(1, 3, 2, 0));
  for (const Type type : {int16, int32, uint16, uint32, uint64}) {
    EXPECT_THAT(order(array_of(type, {3}, {infinity, -infinity, 1})), ElementsAre(1, 2, 0)) << to_string(type);
  }
  EXPECT_THAT(order(floats({-not_a_number, infinity, 0, 1e-42, -0.0, -infinity, not_a_number, -1e-42})),
              ElementsAre(5, 7, 2, 4, 3, 1, 0, 6));
}

TEST(TopKOperator, FollowsEachOpset) {
  const NamedArrays x = {{"x", floats({1, 3, 2})}};
  const Array expected = integers({1, 2});
  EXPECT_TRUE(is_close(Snippet{9, "v, y = TopK<k=2>(x)", x}.y(), expected));
  EXPECT_TRUE(is_close(Snippet{10, "v, y = TopK(x, k)", x, {{"k", integers({2})}}}.y(), expected));
  EXPECT_TRUE(is_close(Snippet{11, "v, y = TopK<sorted=0>(x, k)", x, {{"k", integers({2})}}}.y(), expected));
  EXPECT_TRUE(is_close(Snippet{11, "v, y = TopK(x, k)", x, {{"k", integers({0})}}}.y(), integers({})));
  EXPECT_THAT((Snippet{9, "v, y = TopK<k=4>(x)", x}.error()), testing::HasSubstr("larger than axis 0"));
}

}  // namespace
}  // namespace kiln::test
