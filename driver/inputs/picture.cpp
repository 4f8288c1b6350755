#include "driver/inputs/picture.h"

#include <fmt/format.h>
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>
#include <strings.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <limits>
#include <memory>
#include <new>
#include <string_view>

#include "driver/inputs/orientation.h"
#include "support/error.h"
#include "support/files.h"

namespace kiln {
namespace {

constexpr int64_t max_pixels = int64_t{1} << 28;

[[noreturn]] void fail_to_decode() {
  throw InputError(fmt::format("the picture is damaged, or of a rare kind ({})", stbi_failure_reason()),
                   "copy it again, or save it as an ordinary PNG or JPEG");
}

template <typename Sample>
Picture decode(Sample* (*load)(const stbi_uc*, int, int*, int*, int*, int), const stbi_uc* data, int length,
               int64_t channels) {
  int width = 0;
  int height = 0;
  const std::unique_ptr<Sample, decltype(&stbi_image_free)> pixels(
      load(data, length, &width, &height, nullptr, static_cast<int>(channels)), stbi_image_free);
  if (!pixels) fail_to_decode();
  return {{height, width},
          channels,
          {pixels.get(), pixels.get() + channels * height * width},
          std::numeric_limits<Sample>::max()};
}

bool has_extension(const std::filesystem::path& file, const char* extension) {
  return strcasecmp(file.extension().c_str(), extension) == 0;
}

bool is_named_as_jpeg(const std::filesystem::path& file) {
  return has_extension(file, ".jpg") || has_extension(file, ".jpeg");
}

}  // namespace

void check_picture_size(PictureSize size) {
  if (size.height < 1 || size.width < 1 || size.height > max_pixels / size.width) {
    throw InputError(fmt::format("a picture of {}x{} pixels is out of range", size.height, size.width),
                     fmt::format("keep it between 1 and {} pixels, before and after resizing", max_pixels));
  }
}

bool is_picture(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  return text.starts_with("\x89PNG") || text.starts_with("\xFF\xD8\xFF");
}

Picture decode_picture(std::span<const std::byte> file, int64_t channels, bool keeps_16_bits) {
  const auto* data = reinterpret_cast<const stbi_uc*>(file.data());
  const int length = static_cast<int>(std::min<size_t>(file.size(), INT_MAX));
  int width = 0;
  int height = 0;
  if (stbi_info_from_memory(data, length, &width, &height, nullptr)) check_picture_size({height, width});

  const bool is_deep = keeps_16_bits && stbi_is_16_bit_from_memory(data, length) != 0;
  return turned_upright(is_deep ? decode(stbi_load_16_from_memory, data, length, channels)
                                : decode(stbi_load_from_memory, data, length, channels),
                        file);
}

bool is_named_as_picture(const std::filesystem::path& file) {
  return is_named_as_jpeg(file) || has_extension(file, ".png");
}

void write_picture(const std::filesystem::path& file, const Picture& picture) {
  std::vector<std::byte> encoded;
  const auto append = [](void* context, void* data, int size) {
    auto& bytes = *static_cast<std::vector<std::byte>*>(context);
    bytes.insert(bytes.end(), static_cast<std::byte*>(data), static_cast<std::byte*>(data) + size);
  };
  const std::vector<uint8_t> samples(picture.pixels.begin(), picture.pixels.end());
  const auto encode = [&](auto* encoder, int setting) {
    return encoder(append, &encoded, static_cast<int>(picture.size.width), static_cast<int>(picture.size.height),
                   static_cast<int>(picture.channels), samples.data(), setting);
  };
  constexpr int quality = 95;
  constexpr int dense_rows = 0;
  if (!(is_named_as_jpeg(file) ? encode(stbi_write_jpg_to_func, quality) : encode(stbi_write_png_to_func, dense_rows)))
    throw std::bad_alloc();
  write_file(file, encoded);
}

/// A half rounds to even, as in Python.
int64_t crop_margin(int64_t whole, int64_t part) {
  return part > whole ? (whole - part) / 2 : std::lrint(static_cast<double>(whole - part) / 2);
}

Picture crop_center(const Picture& picture, PictureSize size) {
  if (size.height > picture.size.height || size.width > picture.size.width) {
    throw InputError(fmt::format("cannot crop {}x{} pixels out of {}x{}", size.height, size.width, picture.size.height,
                                 picture.size.width),
                     "give --resize a size that covers the crop");
  }
  const int64_t top = crop_margin(picture.size.height, size.height);
  const int64_t left = crop_margin(picture.size.width, size.width);
  Picture result{size, picture.channels, {}, picture.white};
  for (int64_t row = top; row < top + size.height; ++row) {
    const auto start = picture.pixels.begin() + (row * picture.size.width + left) * picture.channels;
    result.pixels.insert(result.pixels.end(), start, start + size.width * picture.channels);
  }
  return result;
}

Picture pad_center(const Picture& picture, PictureSize size, uint8_t fill) {
  const auto grey = static_cast<uint16_t>(fill * (picture.white / UINT8_MAX));
  Picture result{size, picture.channels, std::vector(size.height * size.width * picture.channels, grey), picture.white};
  const int64_t top = -crop_margin(picture.size.height, size.height);
  const int64_t left = -crop_margin(picture.size.width, size.width);
  const int64_t length = picture.size.width * picture.channels;
  for (int64_t row = 0; row < picture.size.height; ++row) {
    std::copy_n(picture.pixels.begin() + row * length, length,
                result.pixels.begin() + ((top + row) * size.width + left) * picture.channels);
  }
  return result;
}

}  // namespace kiln
