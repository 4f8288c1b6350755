// Prints the boxes that a detector finds in pictures: detect MODULE.kiln PICTURE...
//
// The model takes RGB planes with values from 0 to 1, and gives boxes, scores and classes, as examples/shapes.onnx
// does.
#define STB_IMAGE_IMPLEMENTATION
#include <stb/stb_image.h>

#include <algorithm>
#include <cstdio>
#include <kiln.hpp>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int channels = 3;

struct Picture {
  int width = 0;
  int height = 0;
  std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> pixels{nullptr, stbi_image_free};
};

Picture read_picture(const char* path) {
  Picture picture;
  picture.pixels.reset(stbi_load(path, &picture.width, &picture.height, nullptr, channels));
  if (!picture.pixels) throw std::runtime_error(std::string(path) + ": " + stbi_failure_reason());
  return picture;
}

struct Interval {
  size_t begin;
  size_t end;
};

/// The picture's rows or columns, at least one, that lie under one of the model's.
Interval covered(size_t position, size_t model_size, size_t picture_size) {
  const size_t begin = position * picture_size / model_size;
  return {begin, std::max(begin + 1, (position + 1) * picture_size / model_size)};
}

/// From 0 to 1.
float mean(const Picture& picture, int channel, Interval rows, Interval columns) {
  float sum = 0;
  for (size_t y = rows.begin; y < rows.end; ++y) {
    for (size_t x = columns.begin; x < columns.end; ++x)
      sum += static_cast<float>(picture.pixels.get()[(y * picture.width + x) * channels + channel]);
  }
  return sum / static_cast<float>(255 * (rows.end - rows.begin) * (columns.end - columns.begin));
}

/// Allocates everything once, so that a frame costs only its work.
class Detector {
 public:
  explicit Detector(const char* path) : session_(kiln::Model(path)) {
    const kiln::Model& model = session_.model();
    const kiln_tensor_info& image = model.input(0);
    if (image.rank != 4 || image.shape[0] != 1 || image.shape[1] != channels || model.output_count() < 3 ||
        model.output(0).rank != 2 || model.output(0).shape[1] != 4 || model.output(1).rank != 1 ||
        model.output(2).rank != 1) {
      throw std::runtime_error("the model must take one picture, and give boxes, scores and classes");
    }
    height_ = static_cast<int>(image.shape[2]);
    width_ = static_cast<int>(image.shape[3]);
    planes_.resize(static_cast<size_t>(height_) * width_ * channels);
  }

  void print_boxes(const Picture& picture) {
    fill_planes(picture);
    session_.run({planes_});

    const auto boxes = session_.output<float>(0);
    const auto scores = session_.output<float>(1);
    const auto classes = session_.output<int64_t>(2);
    const double x_scale = static_cast<double>(picture.width) / width_;
    const double y_scale = static_cast<double>(picture.height) / height_;
    for (size_t row = 0; row < scores.size(); ++row) {
      const float* box = &boxes[4 * row];
      std::printf("class %d, score %.2f, from (%.0f, %.0f) to (%.0f, %.0f)\n", static_cast<int>(classes[row]),
                  scores[row], box[0] * x_scale, box[1] * y_scale, box[2] * x_scale, box[3] * y_scale);
    }
  }

 private:
  /// Stretches the picture. A module from `--frame` would do this itself, as in examples/camera.
  void fill_planes(const Picture& picture) {
    float* value = planes_.data();
    for (int channel = 0; channel < channels; ++channel) {
      for (int y = 0; y < height_; ++y) {
        for (int x = 0; x < width_; ++x)
          *value++ = mean(picture, channel, covered(y, height_, picture.height), covered(x, width_, picture.width));
      }
    }
  }

  kiln::Session session_;
  int width_ = 0;
  int height_ = 0;
  std::vector<float> planes_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: detect MODULE.kiln PICTURE...");
  Detector detector(argv[1]);
  for (int index = 2; index < argc; ++index) detector.print_boxes(read_picture(argv[index]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
