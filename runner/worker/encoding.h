// Values as bytes in a channel's frames. A number is its little-endian bytes, a sequence is a 64-bit count and then
// its elements, and a structure is the members that its `fields` function ties together.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "runner/worker/channel.h"
#include "runner/worker/experiment.h"

namespace kiln::runner {

template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <typename T>
concept Sequence = requires(T sequence) { sequence.emplace_back(); } || std::is_same_v<T, std::string>;

/// Both ends keep the images of the previous message, and of the current one so far. An image that is among them is
/// sent as its position alone.
struct KnownImages {
  std::vector<Image> previous;
  std::vector<Image> current;
};

class Encoder {
 public:
  explicit Encoder(const Channel& channel) : channel_(channel) {}

  /// Sends one message.
  template <typename... Values>
  void send(const Values&... values) {
    (put(values), ...);
    finish();
  }

  /// Call it when the other end has a new `Decoder`.
  void forget_images() { images_ = {}; }

 private:
  template <typename T>
  void put(const T& value) {
    if constexpr (Scalar<T>) {
      put_bytes(std::as_bytes(std::span(&value, 1)));
    } else if constexpr (!Sequence<T>) {
      std::apply([&](const auto&... members) { (put(members), ...); }, fields(const_cast<T&>(value)));
    } else if constexpr (put(uint64_t{value.size()}); Scalar<typename T::value_type>) {
      put_bytes(std::as_bytes(std::span(value)));
    } else {
      for (const auto& element : value) put(element);
    }
  }

  template <typename T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }

  void put(const Image& image);
  void put_bytes(std::span<const std::byte> bytes);
  void flush();
  void finish();

  const Channel& channel_;
  std::vector<std::byte> frame_;
  KnownImages images_;
};

/// Memory grows with the bytes that arrive, whatever the counts claim.
class Decoder {
 public:
  explicit Decoder(const Channel& channel) : channel_(channel) {}

  /// The next value of a message.
  template <typename T>
  T read() {
    T value{};
    get(value);
    return value;
  }

  /// The last value of a message.
  template <typename T>
  T read_last() {
    T value = read<T>();
    finish();
    return value;
  }

 private:
  template <typename T>
  void get(T& value) {
    if constexpr (Scalar<T>) {
      get_bytes(std::as_writable_bytes(std::span(&value, 1)));
    } else if constexpr (!Sequence<T>) {
      std::apply([&](auto&... members) { (get(members), ...); }, fields(value));
    } else if constexpr (const auto count = read<uint64_t>(); Scalar<typename T::value_type>) {
      for (size_t done = 0; done < count; done = value.size()) {
        value.resize(std::min<size_t>(count, done + max_frame_bytes));
        get_bytes(std::as_writable_bytes(std::span(value).subspan(done)));
      }
    } else {
      while (value.size() < count) get(value.emplace_back());
    }
  }

  template <typename T>
  void get(std::optional<T>& value) {
    if (read<uint8_t>() != 0) get(value.emplace());
  }

  void get(bool& value) { value = read<uint8_t>() != 0; }
  void get(Tensor& tensor);
  void get(Image& image);
  void get_bytes(std::span<std::byte> bytes);
  void finish();

  const Channel& channel_;
  std::vector<std::byte> frame_;
  size_t position_ = 0;  ///< In `frame_`.
  KnownImages images_;
};

}  // namespace kiln::runner
