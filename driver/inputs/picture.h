// Pictures in memory, and the changes of size that models ask for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace kiln {

struct PictureSize {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const PictureSize&) const = default;
};

struct Picture {
  PictureSize size;
  int64_t channels = 0;          ///< 1 for grey; 3 for red, green and blue.
  std::vector<uint16_t> pixels;  ///< By row, then column, then channel.
  uint16_t white = UINT8_MAX;
};

/// Throws `InputError` for a size that no real picture has, before it can exhaust memory.
void check_picture_size(PictureSize size);

/// Whether a file starts as a PNG or a JPEG does.
bool is_picture(std::span<const std::byte> file);

/// Decodes a PNG or JPEG file upright, into that many channels. Alpha is dropped. Throws `InputError`.
Picture decode_picture(std::span<const std::byte> file, int64_t channels, bool keeps_16_bits = false);

/// Whether a file of this name would be a PNG or a JPEG.
bool is_named_as_picture(const std::filesystem::path& file);

/// Writes a picture with 8 bits, as a JPEG if the name says so, and otherwise as a PNG.
void write_picture(const std::filesystem::path& file, const Picture& picture);

/// Where the middle part of a side starts, as in torchvision's `CenterCrop`. It is negative if the part is the longer.
int64_t crop_margin(int64_t whole, int64_t part);

/// The middle of a picture. Throws `InputError` if the picture is too small.
Picture crop_center(const Picture& picture, PictureSize size);

/// A picture in the middle of a larger one of that grey.
Picture pad_center(const Picture& picture, PictureSize size, uint8_t fill);

}  // namespace kiln
