#include "ops/routines/roi_align.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <string>
#include <vector>

#include "tests/routines/harness.h"

namespace kiln::test {
namespace {

constexpr int64_t height = 5;
constexpr int64_t map_width = 6;

/// One bin of one channel, sample by sample. A pixel's weight falls linearly with its distance from the sample.
double expected_bin(const double* plane, const double* box, int64_t row, int64_t column, const RoiAlignment& how) {
  const double bin_height = (box[3] - box[1]) / how.rows;
  const double bin_width = (box[2] - box[0]) / how.columns;
  const int64_t down = how.samples > 0 ? how.samples : std::lround(std::ceil(bin_height));
  const int64_t across = how.samples > 0 ? how.samples : std::lround(std::ceil(bin_width));
  if (down <= 0 || across <= 0) return 0;
  const auto weight = [](double place, int64_t pixel, int64_t size) {
    return place < -1 || place > size ? 0 : std::max(0.0, 1 - std::abs(std::clamp<double>(place, 0, size - 1) - pixel));
  };
  double sum = 0;
  double largest = 0;
  for (int64_t sample = 0; sample < down * across; ++sample) {
    const auto [i, j] = std::div(sample, across);
    const double y = box[1] - 0.5 + (row + (i + 0.5) / down) * bin_height;
    const double x = box[0] - 0.5 + (column + (j + 0.5) / across) * bin_width;
    for (int64_t pixel = 0; pixel < height * map_width; ++pixel) {
      const double term = plane[pixel] * weight(y, pixel / map_width, height) * weight(x, pixel % map_width, map_width);
      sum += term;
      largest = std::max(largest, term);
    }
  }
  return how.takes_maximum ? largest : sum / (down * across);
}

Array expected_bins(const Array& images, const Array& boxes, const Array& numbers, const RoiAlignment& how) {
  const std::vector<double> pixels = images.reals();
  const std::vector<double> corners = boxes.reals();
  const int64_t channels = images.shape()[1];
  std::vector<double> bins;
  for (int64_t plane = 0; plane < numbers.size() * channels; ++plane) {
    const auto [box, channel] = std::div(plane, channels);
    const double* source = &pixels[(numbers.integers()[box] * channels + channel) * height * map_width];
    for (int64_t bin = 0; bin < how.rows * how.columns; ++bin) {
      bins.push_back(expected_bin(source, &corners[4 * box], bin / how.columns, bin % how.columns, how));
    }
  }
  return floats({numbers.size(), channels, how.rows, how.columns}, bins);
}

class RegionAlignment : public BackEndTest {
 protected:
  /// A pooling that changes nothing makes the images channels-last.
  static Runner compile_for(const Array& images, int64_t most, const RoiAlignment& how, bool is_channels_last) {
    const std::string nodes = fmt::format(
        R"(x = {}(images)  y = RoiAlign<output_height={}, output_width={}, sampling_ratio={}, mode="{}">(x, b, i))",
        is_channels_last ? "MaxPool<kernel_shape=[1,1]>" : "Identity", how.rows, how.columns, how.samples,
        how.takes_maximum ? "max" : "avg");
    return compile({16,
                    cut("b", "boxes", "n") + cut("i", "numbers", "n") + nodes,
                    {{"images", images},
                     {"boxes", Array(float32, {most, 4})},
                     {"numbers", Array(int64, {most})},
                     {"n", integers({0})}}});
  }

  void check(int64_t channels, int64_t most, const RoiAlignment& how, bool is_channels_last) {
    const Array images = positive_images(channels);
    const Runner run = compile_for(images, most, how, is_channels_last);
    for (const int64_t count : lengths_around({}, most)) {
      std::vector<double> corners(4 * count);
      std::vector<int64_t> numbers(count);
      // Odd fractions keep samples off the image's border, where rounding decides whether they count.
      for (int64_t i = 0; i < 4 * count; ++i) corners[i] = (random_.between(-40, 60) + (i % 4 < 2 ? 0.37 : 50.37)) / 13;
      std::ranges::generate(numbers, [&] { return random_.between(0, 1); });
      const Array boxes = floats({count, 4}, corners);
      EXPECT_TRUE(is_close(run({images, boxes, integers(numbers), integers({count})})[0],
                           expected_bins(images, boxes, integers(numbers), how), 1e-4))
          << channels << " channels, " << count << " boxes";
    }
  }

  Array positive_images(int64_t channels) {
    std::vector<double> pixels(2 * channels * height * map_width);
    std::ranges::generate(pixels, [&] { return random_.between(1, 9); });
    return floats({2, channels, height, map_width}, pixels);
  }

 private:
  Random random_{seeds(1)[0]};
};
KILN_ON_EVERY_BACK_END(RegionAlignment);

TEST_P(RegionAlignment, AgreesWithItsDefinitionInEachLayout) {
  check(1, 9, {.rows = 3, .columns = 2}, false);
  check(19, 1, {.samples = 3}, false);
  check(19, 4, {.rows = 2, .columns = 2, .samples = 2, .takes_maximum = true}, false);
  check(20, 3, {.rows = 2, .columns = 3, .takes_maximum = true}, true);
  check(140, 2, {.rows = 1, .columns = 2, .samples = 2}, true);
}

TEST_P(RegionAlignment, SurvivesWildBoxesAndAWrongImage) {
  const Array images = positive_images(2);
  const Runner run = compile_for(images, 3, {}, false);
  const Array boxes = floats({3, 4}, {not_a_number, 0, 1, 1, -infinity, 0, infinity, 1, -1e12, -1e12, 1e12, 1e12});
  EXPECT_THROW(run({images, boxes, integers({0, int64_t{1} << 40, -1}), integers({3})}), std::exception);
  EXPECT_TRUE(is_close(run({images, boxes, integers({0, 1, 0}), integers({3})})[0], Array(float32, {3, 2, 1, 1})));
}

}  // namespace
}  // namespace kiln::test
