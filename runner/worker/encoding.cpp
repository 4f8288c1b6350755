#include "runner/worker/encoding.h"

#include <memory>
#include <utility>

#include "runner/worker/messages.h"

namespace kiln::runner {
namespace {

enum class ImageForm : uint8_t { null, whole, in_previous, in_current };

std::optional<uint64_t> position_of(const Image& image, const std::vector<Image>& images) {
  const auto found = std::ranges::find(images, image);
  return found == images.end() ? std::nullopt : std::optional<uint64_t>(found - images.begin());
}

void end_message(KnownImages& images) { images.previous = std::exchange(images.current, {}); }

}  // namespace

void Encoder::put(const Image& image) {
  if (!image) return put(ImageForm::null);
  if (const std::optional<uint64_t> in_current = position_of(image, images_.current)) {
    put(ImageForm::in_current);
    put(*in_current);
  } else if (const std::optional<uint64_t> in_previous = position_of(image, images_.previous)) {
    put(ImageForm::in_previous);
    put(*in_previous);
  } else {
    put(ImageForm::whole);
    put(*image);
  }
  images_.current.push_back(image);
}

void Encoder::put_bytes(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (frame_.size() == max_frame_bytes) flush();
    const std::span<const std::byte> part = bytes.first(std::min(bytes.size(), max_frame_bytes - frame_.size()));
    frame_.insert(frame_.end(), part.begin(), part.end());
    bytes = bytes.subspan(part.size());
  }
}

void Encoder::flush() {
  channel_.write_frame(frame_);
  frame_.clear();
}

void Encoder::finish() {
  flush();
  end_message(images_);
}

void Decoder::get(Tensor& tensor) {
  get<Tensor>(tensor);
  if (runtime::tensor_bytes(tensor.type, tensor.shape) != tensor.bytes.size())
    throw ConnectionLost("a tensor's bytes do not match its type and shape");
}

void Decoder::get(Image& image) {
  const auto form = read<ImageForm>();
  if (form == ImageForm::null) return;
  if (form == ImageForm::whole) {
    image = std::make_shared<const std::vector<std::byte>>(read<std::vector<std::byte>>());
  } else {
    const std::vector<Image>& known = form == ImageForm::in_current ? images_.current : images_.previous;
    const auto position = read<uint64_t>();
    if (position >= known.size()) throw ConnectionLost("a message names a module that was never sent");
    image = known[position];
  }
  images_.current.push_back(image);
}

void Decoder::get_bytes(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    if (position_ == frame_.size()) {
      channel_.read_frame(frame_);
      position_ = 0;
    }
    const size_t count = std::min(bytes.size(), frame_.size() - position_);
    std::copy_n(frame_.data() + position_, count, bytes.data());
    position_ += count;
    bytes = bytes.subspan(count);
  }
}

void Decoder::finish() {
  if (position_ != frame_.size()) throw ConnectionLost("a message is longer than it should be");
  end_message(images_);
}

}  // namespace kiln::runner
