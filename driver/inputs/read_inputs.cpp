#include "driver/inputs/read_inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>
#include <string_view>

#include "driver/inputs/conversion.h"
#include "driver/inputs/npz.h"
#include "driver/inputs/proto_file.h"
#include "graph/onnx/file_format.h"
#include "support/error.h"
#include "support/files.h"
#include "support/npy.h"
#include "support/ranges.h"
#include "support/text.h"

namespace kiln {
namespace {

enum class FileKind { npy, npz, picture, other };

FileKind kind_of(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.starts_with("\x93NUMPY")) return FileKind::npy;
  if (text.starts_with("PK\x03\x04") || text.starts_with("PK\x05\x06")) return FileKind::npz;
  if (is_picture(file)) return FileKind::picture;
  return FileKind::other;
}

HostTensor read_proto(std::span<const std::byte> file, const std::string& source) {
  try {
    if (std::string_view(reinterpret_cast<const char*>(file.data()), file.size()).starts_with(lfs_signature))
      throw InputError("this is a Git LFS pointer", "fetch the real file with `git lfs pull`");
    if (const std::optional<Array> array = parse_tensor_proto(file)) return to_tensor(*array);
    throw InputError(file.empty() ? "the file is empty" : "the file is of no kind that Kiln reads, or it is damaged",
                     "give a NumPy .npy or .npz, an ONNX TensorProto .pb, a PNG or a JPEG");
  } catch (const InputError& error) {
    throw error.within(source);
  }
}

GivenTensor choose_member(std::vector<GivenTensor> members, const std::string& name, const std::string& source) {
  const auto chosen = members.size() == 1 ? members.begin() : std::ranges::find(members, name, &GivenTensor::name);
  if (chosen == members.end()) {
    throw InputError(fmt::format("{}: none of its {} arrays is called '{}'", source, members.size(), name),
                     fmt::format("save one under that name, or leave out '{}=' to use them all", name));
  }
  chosen->name = name;
  return std::move(*chosen);
}

}  // namespace

ExpectedInput destination(const std::vector<GivenTensor>& given, size_t index, std::vector<ExpectedInput> inputs) {
  const auto names = transformed(inputs, &ExpectedInput::name);
  const std::string remedy = fmt::format("the model's inputs are: {}", joined(names, ", "));

  if (const std::string& name = given[index].name; !name.empty()) {
    const auto input = std::ranges::find(inputs, name, &ExpectedInput::name);
    if (input == inputs.end()) throw InputError(fmt::format("the model has no input '{}'", name), remedy);
    return *input;
  }
  std::erase_if(inputs, [&](const ExpectedInput& input) {
    return std::ranges::find(given, input.name, &GivenTensor::name) != given.end();
  });
  const auto earlier = std::ranges::count(std::span(given).first(index), "", &GivenTensor::name);
  if (earlier >= std::ssize(inputs)) throw InputError("the model has no input left for this file", remedy);
  return inputs[earlier];
}

std::vector<GivenTensor> read_inputs(const std::vector<InputArgument>& arguments, const PictureOptions& picture_options,
                                     const ExpectedInputs& expected) {
  std::vector<GivenTensor> given;
  // A picture's tensor depends on the input that it is for, which is known only when every name has been seen.
  std::map<size_t, std::vector<std::byte>> pictures;
  for (const auto& [name, path] : arguments) {
    std::vector<std::byte> file = read_file(path);
    const std::string source = path.string();
    switch (kind_of(file)) {
      case FileKind::npy: given.push_back({name, source, parse_npy(file, source)}); break;
      case FileKind::other: given.push_back({name, source, read_proto(file, source)}); break;
      case FileKind::npz:
        if (name.empty()) {
          std::ranges::move(parse_npz(file, source), std::back_inserter(given));
        } else {
          given.push_back(choose_member(parse_npz(file, source), name, source));
        }
        break;
      case FileKind::picture:
        pictures[given.size()] = std::move(file);
        given.push_back({name, source, {}});
        break;
    }
  }

  if (pictures.empty()) {
    if (picture_options == PictureOptions()) return given;
    throw InputError("picture options were given, but no input is a PNG or JPEG file",
                     "leave them out: tensors are passed to the model as they are");
  }
  const std::vector<ExpectedInput> inputs = expected();
  for (const auto& [index, file] : pictures) {
    try {
      given[index].tensor = picture_tensor(file, destination(given, index, inputs), picture_options);
    } catch (const InputError& error) {
      throw error.within(given[index].source);
    }
  }
  return given;
}

bool has_picture(const std::vector<InputArgument>& arguments) {
  // A look into a pipe would take the bytes away from its real reader.
  return std::ranges::any_of(arguments, [](const InputArgument& argument) {
    return std::filesystem::is_regular_file(argument.path) && is_picture(read_file(argument.path));
  });
}

}  // namespace kiln
