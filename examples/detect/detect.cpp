// Prints the boxes that a detector finds in pictures: detect MODULE.kiln PICTURE...
//
// The model takes RGB planes with values from 0 to 1, and gives boxes, scores and classes, as examples/shapes.onnx
// does.
#include <kiln.h>
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

#include <cstdio>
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

void check(kiln_status status) {
  if (status != KILN_OK) throw std::runtime_error(kiln_last_error());
}

bool is_tensor(const kiln_tensor_info* info, kiln_type type, size_t rank) {
  return info != nullptr && info->type == type && info->rank == rank;
}

/// Allocates everything once, so that a frame costs only its work.
class Detector {
 public:
  explicit Detector(const char* path) {
    kiln_model* loaded = nullptr;
    check(kiln_model_load(path, &loaded));
    const std::unique_ptr<kiln_model, decltype(&kiln_model_free)> model(loaded, kiln_model_free);
    const kiln_tensor_info* image = kiln_model_input(loaded, 0);
    if (!is_tensor(image, KILN_FLOAT32, 4) || !is_tensor(kiln_model_output(loaded, 0), KILN_FLOAT32, 2) ||
        !is_tensor(kiln_model_output(loaded, 1), KILN_FLOAT32, 1) ||
        !is_tensor(kiln_model_output(loaded, 2), KILN_INT64, 1)) {
      throw std::runtime_error("the model must take one picture, and give boxes, scores and classes");
    }
    height_ = static_cast<int>(image->shape[2]);
    width_ = static_cast<int>(image->shape[3]);
    planes_.resize(static_cast<size_t>(height_) * width_ * channels);
    resized_.resize(planes_.size());
    for (size_t index = 0; index < kiln_model_output_count(loaded); ++index) {
      std::vector<char>& buffer = buffers_.emplace_back(kiln_model_output(loaded, index)->bytes);
      outputs_.push_back({buffer.data(), buffer.size()});
    }

    kiln_session* session = nullptr;
    check(kiln_session_create(loaded, /*threads=*/0, &session));
    session_.reset(session);  // It keeps the model alive.
  }

  void print_boxes(const Picture& picture) {
    fill_planes(picture);
    const kiln_input input = {planes_.data(), planes_.size() * sizeof(float)};
    check(kiln_session_run(session_.get(), &input, 1, outputs_.data(), outputs_.size()));

    const auto* box = static_cast<const float*>(result(0).data);
    const auto* scores = static_cast<const float*>(result(1).data);
    const auto* classes = static_cast<const int64_t*>(result(2).data);
    const double x_scale = static_cast<double>(picture.width) / width_;
    const double y_scale = static_cast<double>(picture.height) / height_;
    for (int64_t row = 0; row < result(0).shape[0]; ++row, box += 4) {
      std::printf("class %d, score %.2f, from (%.0f, %.0f) to (%.0f, %.0f)\n", static_cast<int>(classes[row]),
                  scores[row], box[0] * x_scale, box[1] * y_scale, box[2] * x_scale, box[3] * y_scale);
    }
  }

 private:
  [[nodiscard]] const kiln_tensor_info& result(size_t index) const {
    return *kiln_session_output(session_.get(), index);
  }

  void fill_planes(const Picture& picture) {
    stbir_resize_uint8(picture.pixels.get(), picture.width, picture.height, 0, resized_.data(), width_, height_, 0,
                       channels);
    const size_t area = planes_.size() / channels;
    for (size_t i = 0; i < planes_.size(); ++i)
      planes_[i] = static_cast<float>(resized_[i % area * channels + i / area]) / 255;
  }

  int width_ = 0;
  int height_ = 0;
  std::vector<stbi_uc> resized_;
  std::vector<float> planes_;
  std::vector<std::vector<char>> buffers_;
  std::vector<kiln_output> outputs_;
  std::unique_ptr<kiln_session, decltype(&kiln_session_free)> session_{nullptr, kiln_session_free};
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
