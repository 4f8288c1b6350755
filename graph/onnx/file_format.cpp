#include "graph/onnx/file_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace kiln {
namespace {

struct Format {
  size_t offset = 0;
  std::string_view signature;
  std::string_view name;
  std::string_view remedy;
};

constexpr std::string_view from_pytorch = "export the model with torch.onnx.export";
constexpr std::string_view from_tensorflow = "convert the model with tf2onnx";
constexpr std::string_view model_first = "give the .onnx file as the model, and this with --input";

constexpr auto formats = std::to_array<Format>({
    {0, lfs_signature, "a Git LFS pointer", "fetch the real file with `git lfs pull`"},
    {0, "<", "an HTML or XML page", "download the file itself, not the page that shows it"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint",
     "unpack it, or export the model with torch.onnx.export"},
    {0, "\x80\x02", "a Python pickle, such as an old PyTorch checkpoint", from_pytorch},
    {0, "\x80\x04", "a Python pickle", from_pytorch},
    {0, "\x80\x05", "a Python pickle", from_pytorch},
    {8, "{\"", "a safetensors file, which has weights but no graph", from_pytorch},
    {4, "TFL3", "a TFLite model", from_tensorflow},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", from_tensorflow},
    {0, "\x1f\x8b", "a gzip archive", "unpack it first"},
    {0, "\x93NUMPY", "a NumPy array", model_first},
    {0, "\x89PNG", "a PNG picture", model_first},
    {0, "\xff\xd8\xff", "a JPEG picture", model_first},
});

/// Protobuf's tag for `ir_version`, the first field of a model.
constexpr char onnx_first_byte = 0x08;

}  // namespace

InputError not_a_model(std::string_view start) {
  if (start.empty()) return {"the file is empty", "copy, download or export it again"};
  const std::string_view text = start.substr(std::min(start.find_first_not_of(" \t\r\n\xef\xbb\xbf"), start.size()));
  for (const Format& format : formats) {
    const std::string_view bytes = format.signature == "<" ? text : start.substr(std::min(format.offset, start.size()));
    if (bytes.starts_with(format.signature)) {
      return {fmt::format("this is {}, not an ONNX model", format.name), std::string(format.remedy)};
    }
  }
  if (start.front() == onnx_first_byte) {
    return {"the file begins like an ONNX model, but is truncated or damaged", "copy, download or export it again"};
  }
  return {"this is not an ONNX model", "export the model to ONNX, for example with torch.onnx.export or tf2onnx"};
}

}  // namespace kiln
