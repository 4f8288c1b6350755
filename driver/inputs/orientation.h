#pragma once

#include <cstddef>
#include <span>

#include "driver/inputs/picture.h"

namespace kiln {

/// The picture as a viewer shows it. A camera stores its sensor's rows, and notes in the EXIF data of the JPEG or PNG
/// `file` how it was held.
Picture turned_upright(Picture picture, std::span<const std::byte> file);

}  // namespace kiln
