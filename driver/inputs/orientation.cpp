#include "driver/inputs/orientation.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace kiln {
namespace {

constexpr int upright = 1;

constexpr std::string_view exif_header("Exif\0\0", 6);

size_t big_endian(std::string_view bytes) {
  size_t value = 0;
  for (const unsigned char byte : bytes) value = value << 8 | byte;
  return value;
}

/// A chunk is its data's length, its type, the data and a checksum.
std::string exif_of_png(std::string_view file) {
  for (size_t at = 8; at + 8 <= file.size(); at += 12 + big_endian(file.substr(at, 4))) {
    if (file.substr(at + 4, 4) == "eXIf")
      return std::string(exif_header).append(file.substr(at + 8, big_endian(file.substr(at, 4))));
  }
  return "";
}

/// A segment is a marker, a length and data. libexif's own search gives up at a comment or a table.
std::string exif_of_jpeg(std::string_view file) {
  for (size_t at = 2; at + 4 <= file.size() && file[at] == '\xff' && file[at + 1] != '\xda';) {
    const size_t length = big_endian(file.substr(at + 2, 2));
    const std::string_view data = file.substr(at + 4, length);
    if (file[at + 1] == '\xe1' && data.starts_with(exif_header)) return std::string(data);
    at += file[at + 1] == '\xff' ? 1 : 2 + length;
  }
  return "";
}

int orientation_of(std::span<const std::byte> file) {
  const std::string_view bytes(reinterpret_cast<const char*>(file.data()), file.size());
  const std::string source = bytes.starts_with("\x89PNG") ? exif_of_png(bytes) : exif_of_jpeg(bytes);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(source.data()), source.size()), exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort)) return upright;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

}  // namespace

Picture turned_upright(Picture picture, std::span<const std::byte> file) {
  const int orientation = orientation_of(file);
  if (orientation <= upright || orientation > 8) return picture;
  const bool swaps_axes = orientation >= 5;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool reverses_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;

  const auto [height, width] = picture.size;
  Picture result{swaps_axes ? PictureSize{width, height} : picture.size, picture.channels, {}, picture.white};
  result.pixels.reserve(picture.pixels.size());
  for (int64_t y = 0; y < result.size.height; ++y) {
    for (int64_t x = 0; x < result.size.width; ++x) {
      const auto [row, column] = swaps_axes ? std::pair(x, y) : std::pair(y, x);
      const int64_t pixel =
          (reverses_rows ? height - 1 - row : row) * width + (reverses_columns ? width - 1 - column : column);
      std::copy_n(&picture.pixels[pixel * picture.channels], picture.channels, std::back_inserter(result.pixels));
    }
  }
  return result;
}

}  // namespace kiln
