#include "driver/inputs/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln {
namespace {

struct Filter {
  double radius;
  double (*weight)(double distance);
};

double triangle(double distance) { return std::max(0.0, 1 - distance); }

/// Keys' cubic with a = -0.5.
double cubic(double distance) {
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  if (distance < 2) return ((-0.5 * distance + 2.5) * distance - 4) * distance + 2;
  return 0;
}

/// The consecutive source positions that make one position of the result.
struct Taps {
  int64_t first = 0;
  std::vector<double> weights;  ///< They sum to 1, even where an edge cuts the filter off.
};

Taps taps_at(int64_t position, int64_t from, int64_t to, Filter filter) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double stretch = std::max(step, 1.0);
  const double center = (static_cast<double>(position) + 0.5) * step;
  Taps taps{.first = std::max<int64_t>(std::lround(center - filter.radius * stretch), 0)};
  const int64_t end = std::min<int64_t>(std::lround(center + filter.radius * stretch), from);
  for (int64_t source = taps.first; source < end; ++source) {
    taps.weights.push_back(filter.weight(std::abs(static_cast<double>(source) + 0.5 - center) / stretch));
  }
  const double total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
  for (double& weight : taps.weights) weight /= total;
  return taps;
}

/// Resizes the rows and transposes, so that a second call does the columns and restores the orientation.
Picture resize_rows_and_transpose(const Picture& picture, int64_t width, Filter filter) {
  const int64_t channels = picture.channels;
  Picture result{{width, picture.size.height}, channels, {}, picture.white};
  check_picture_size(result.size);
  result.pixels.reserve(width * picture.size.height * channels);
  for (int64_t column = 0; column < width; ++column) {
    const Taps taps = taps_at(column, picture.size.width, width, filter);
    for (int64_t row = 0; row < picture.size.height; ++row) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        int64_t source = (row * picture.size.width + taps.first) * channels + channel;
        double sum = 0;
        for (const double weight : taps.weights) {
          sum += weight * picture.pixels[source];
          source += channels;
        }
        result.pixels.push_back(static_cast<uint16_t>(std::lround(std::clamp<double>(sum, 0, picture.white))));
      }
    }
  }
  return result;
}

}  // namespace

Picture resize(const Picture& picture, PictureSize size, Interpolation interpolation) {
  if (size == picture.size) return picture;
  check_picture_size(size);
  const Filter filter = interpolation == Interpolation::bicubic ? Filter{2, cubic} : Filter{1, triangle};
  return resize_rows_and_transpose(resize_rows_and_transpose(picture, size.width, filter), size.height, filter);
}

PictureSize with_shorter_side(PictureSize size, int64_t side) {
  check_picture_size({side, side});  // Keeps the products below from overflowing.
  const int64_t shorter = std::min(size.height, size.width);
  return {size.height * side / shorter, size.width * side / shorter};
}

}  // namespace kiln
