#include <string>
#include <vector>

#include "tests/ops/operator_test.h"

namespace kiln::test {
namespace {

/// Of two images of 4 × 4, in which the pixel at (x, y) is 16 × image + 4y + x. The mean over a plane is its value at
/// the samples' centre.
Snippet align(int64_t opset, const std::string& attributes, const std::vector<double>& box, int64_t image = 0) {
  return {opset,
          "y = RoiAlign" + attributes + "(x, boxes, numbers)",
          {{"x", counting({2, 1, 4, 4})}, {"boxes", floats({1, 4}, box)}, {"numbers", integers({image})}}};
}

Array bins(const std::vector<double>& values) { return floats({1, 1, 1, std::ssize(values)}, values); }

TEST(RoiAlign, PlacesItsSamples) {
  EXPECT_TRUE(gives(align(10, "<output_width=2>", {0, 1, 2, 3}), bins({8.5, 9.5})));
  EXPECT_TRUE(gives(align(16, "<output_width=2>", {1, 1, 3, 3}), bins({7, 8})));
  EXPECT_TRUE(gives(align(22, R"(<coordinate_transformation_mode="output_half_pixel">)", {0, 1, 2, 3}, 1), bins({25})));
  EXPECT_TRUE(gives(align(16, "<spatial_scale=0.25, sampling_ratio=3>", {4, 4, 12, 12}), bins({7.5})));
}

TEST(RoiAlign, TakesTheLargestWeightedPixel) {
  EXPECT_TRUE(gives(align(16, R"(<mode="max">)", {1, 1, 3, 3}), bins({10})));
  EXPECT_TRUE(gives(align(16, R"(<mode="max", sampling_ratio=1>)", {1, 1, 3, 3}), bins({10 * 0.25})));
}

TEST(RoiAlign, CountsSamplesOutsideTheImageAsZero) {
  // Of the samples at x = -3 to 4, six are near enough, and read the columns 0, 0, 1, 2, 3 and 3.
  EXPECT_TRUE(gives(align(16, "", {-3, 0, 5, 1}), bins({9.0 / 8})));
  EXPECT_TRUE(gives(align(16, "", {-500, 0, 500, 1}), bins({9.0 / 1000})));
  EXPECT_TRUE(gives(align(16, "<sampling_ratio=2>", {10, 10, 20, 20}), bins({0})));
}

TEST(RoiAlign, SurvivesAnyBox) {
  EXPECT_TRUE(gives(align(16, "", {3, 3, 1, 1}), bins({0})));
  EXPECT_TRUE(gives(align(16, "<sampling_ratio=2>", {3, 3, 1, 1}), bins({7.5})));
  EXPECT_TRUE(gives(align(10, "", {2, 2, 1, 1}), bins({12.5})));
  for (const std::string attributes : {"", "<sampling_ratio=2>", R"(<mode="max">)"}) {
    EXPECT_TRUE(gives(align(16, attributes, {not_a_number, 0, 2, 2}), bins({0})));
    EXPECT_TRUE(gives(align(16, attributes, {-infinity, 0, infinity, 2}), bins({0})));
    EXPECT_TRUE(gives(align(16, attributes, {1e20, 1e20, 1e30, 1e30}), bins({0})));
  }
}

TEST(RoiAlign, RefusesWhatDoesNotFit) {
  EXPECT_TRUE(is_refused(align(16, "", {0, 0, 1, 1}, 2), "(RoiAlign): a batch index is out of range"));
  EXPECT_TRUE(is_refused(align(16, "", {0, 0, 1, 1}, -1), "a batch index is out of range"));
  EXPECT_TRUE(is_refused(align(16, "<sampling_ratio=-1>", {0, 0, 1, 1}), "sampling_ratio is -1"));
  EXPECT_TRUE(is_refused(align(16, "<output_height=0>", {0, 0, 1, 1}), "output_height is 0"));
}

}  // namespace
}  // namespace kiln::test
