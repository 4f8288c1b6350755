#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <string>
#include <vector>

#include "tests/routines/harness.h"

namespace kiln::test {
namespace {

/// A sequential loop along axis 0. `indices` has an entry for each update, or one for each row of them.
Array expected_result(const Array& data, const Array& indices, const Array& updates, const std::string& reduction) {
  std::vector<double> result = data.reals();
  const std::vector<double> values = updates.reals();
  const std::vector<int64_t> rows = indices.integers();
  const int64_t height = data.shape()[0];
  const int64_t width = data.shape()[1];
  for (int64_t i = 0; i < updates.size(); ++i) {
    const int64_t row = (rows[indices.shape()[1] == 1 ? i / width : i] + height) % height;
    double& element = result[row * width + i % width];
    element =
        reduction == "none" ? values[i] : (reduction == "add" ? element + values[i] : std::max(element, values[i]));
  }
  return floats(data.shape(), result);
}

class Scattering : public BackEndTest {
 protected:
  static constexpr int64_t height = 37;

  static Runner compile_for(int64_t most, int64_t width, int64_t index_width, const std::string& reduction) {
    const std::string nodes =
        fmt::format(R"(s = Shape(u)  e = Expand(i, s)  y = ScatterElements<reduction="{}">(x, e, u))", reduction);
    return compile({18,
                    cut("i", "indices", "n") + cut("u", "updates", "n") + nodes,
                    {{"x", Array(float32, {height, width})},
                     {"indices", Array(int64, {most, index_width})},
                     {"updates", Array(float32, {most, width})},
                     {"n", integers({0})}}});
  }

  void check(int64_t most, int64_t width, int64_t index_width, const std::string& reduction) {
    const Runner run = compile_for(most, width, index_width, reduction);
    for (const int64_t count : lengths_around({4, 64}, most)) {
      const Array data = sample(float32, {height, width}, 9);
      const Array indices = sample(int64, {count, index_width}, height - 1);
      const Array updates = sample(float32, {count, width}, 9);
      EXPECT_TRUE(is_close(run({data, indices, updates, integers({count})})[0],
                           expected_result(data, indices, updates, reduction), 0))
          << count << " rows of " << width << ", " << reduction;
    }
  }

  Array sample(Type type, const Extents& shape, int64_t spread) {
    return array_of(type, shape, awkward_values(random_, element_count(shape), spread, 0));
  }

 private:
  Random random_{seeds(1)[0]};
};
KILN_ON_EVERY_BACK_END(Scattering);

TEST_P(Scattering, AppliesDuplicatesInOrder) {
  check(longest() / 8, 1, 1, "none");
  check(200, 3, 3, "add");
  check(9, 35, 35, "none");
}

TEST_P(Scattering, MovesWholeRows) {
  check(70, 21, 1, "none");
  check(5, longest() > 10'000 ? 2100 : 35, 1, "max");
}

TEST_P(Scattering, ReportsAWrongIndexAndStaysUsable) {
  for (const std::string reduction : {"none", "add"}) {
    const Runner run = compile_for(2, 8, 1, reduction);
    const Array data = sample(float32, {height, 8}, 9);
    const Array updates = sample(float32, {2, 8}, 9);
    const Array wrong = Array::of_integers({2, 1}, {int64_t{1} << 40, -height - 1});
    const Array right = Array::of_integers({2, 1}, {height - 1, -height});
    EXPECT_THROW(run({data, wrong, updates, integers({2})}), std::exception);
    EXPECT_TRUE(
        is_close(run({data, right, updates, integers({2})})[0], expected_result(data, right, updates, reduction)));
  }
}

}  // namespace
}  // namespace kiln::test
