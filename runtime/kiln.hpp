// Kiln's runtime for C++17 and later: owners for the handles of kiln.h, typed spans, and exceptions for its statuses.
//
// kiln.h says what each call does and which threads may make it. Like that header, this one only ever grows.
#pragma once

#include <kiln.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

// The inner name keeps these classes apart from the compiler's own, in a program that links both.
namespace kiln {  // NOLINT(modernize-concat-nested-namespaces): C++17 cannot join an inline one.
inline namespace wrapper {

/// `what()` is the cause, then a remedy on an indented line.
class Error : public std::runtime_error {
 public:
  Error(kiln_status status, const std::string& message) : std::runtime_error(message), status_(status) {}

  [[nodiscard]] kiln_status status() const noexcept { return status_; }

 private:
  kiln_status status_;
};

/// Throws `Error` for any status of kiln.h but `KILN_OK`.
inline void throw_if_failed(kiln_status status) {
  if (status != KILN_OK) throw Error(status, kiln_last_error());
}

namespace detail {

template <typename Container>
using ElementOf = std::remove_pointer_t<decltype(std::data(std::declval<Container&>()))>;

template <typename Handle, void (*free_handle)(Handle*)>
struct Free {
  void operator()(Handle* handle) const { free_handle(handle); }
};

/// Whether elements of `type` may be seen as `T`. `std::byte` suits every type.
template <typename T>
constexpr bool suits(kiln_type type) {
  constexpr size_t signed_bytes = std::is_integral_v<T> && std::is_signed_v<T> ? sizeof(T) : 0;
  constexpr size_t unsigned_bytes = std::is_unsigned_v<T> ? sizeof(T) : 0;
  if (std::is_same_v<T, std::byte>) return true;
  switch (type) {
    case KILN_FLOAT32: return std::is_same_v<T, float>;
    case KILN_FLOAT64: return std::is_same_v<T, double>;
    case KILN_FLOAT16: return sizeof(T) == 2 && signed_bytes == 0;  // Compilers differ in their half types.
    case KILN_INT8: return signed_bytes == 1;
    case KILN_INT16: return signed_bytes == 2;
    case KILN_INT32: return signed_bytes == 4;
    case KILN_INT64: return signed_bytes == 8;
    case KILN_BOOL:
    case KILN_UINT8: return unsigned_bytes == 1;
    case KILN_UINT16: return unsigned_bytes == 2;
    case KILN_UINT32: return unsigned_bytes == 4;
    case KILN_UINT64: return unsigned_bytes == 8;
  }
  return false;
}

inline void require_type(const kiln_tensor_info& tensor, bool (*is_suitable)(kiln_type)) {
  if (is_suitable(tensor.type)) return;
  throw Error(KILN_INVALID_ARGUMENT, std::string("the tensor '") + tensor.name +
                                         "' has elements of another type\n  use the type that `kiln inspect` shows");
}

inline const kiln_tensor_info& require_tensor(const kiln_tensor_info* tensor, const char* kind, size_t index,
                                              const char* remedy = "`kiln inspect` lists them, from 0") {
  if (tensor != nullptr) return *tensor;
  throw Error(KILN_INVALID_ARGUMENT,
              std::string("there is no ") + kind + " " + std::to_string(index) + "\n  " + remedy);
}

}  // namespace detail

/// Stands for `std::span`, which C++17 lacks. In C++20 it converts to and from one.
template <typename T>
class Span {
 public:
  constexpr Span() = default;
  constexpr Span(T* data, size_t size) : data_(data), size_(size) {}

  /// Of an array, a vector, another span, or whatever else has `std::data` and `std::size`.
  template <typename Container, typename = std::enable_if_t<std::is_same_v<detail::ElementOf<Container>, T> ||
                                                            std::is_same_v<const detail::ElementOf<Container>, T>>>
  constexpr Span(Container&& elements) : Span(std::data(elements), std::size(elements)) {}

  /// Only for an argument, because the list ends with its statement.
  template <typename Self = T, typename = std::enable_if_t<std::is_const_v<Self>>>
  constexpr Span(std::initializer_list<std::remove_const_t<T>> list) : Span(std::data(list), list.size()) {}

  [[nodiscard]] constexpr T* data() const { return data_; }
  [[nodiscard]] constexpr size_t size() const { return size_; }
  [[nodiscard]] constexpr bool empty() const { return size_ == 0; }
  [[nodiscard]] constexpr T* begin() const { return data_; }
  [[nodiscard]] constexpr T* end() const { return data_ + size_; }
  constexpr T& operator[](size_t index) const { return data_[index]; }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
};

/// The caller's memory for one input: a container or span of the input's element type, a frame, or untyped bytes.
struct Input {
  template <typename Container, typename Element = detail::ElementOf<const Container>>
  Input(const Container& elements)
      : memory{std::data(elements), std::size(elements) * sizeof(Element)},
        suits(detail::suits<std::remove_const_t<Element>>) {}
  Input(const kiln_frame& frame) : memory(kiln_frame_input(&frame)) {}
  Input(kiln_input bytes) : memory(bytes) {}

  kiln_input memory;
  bool (*suits)(kiln_type) = detail::suits<std::byte>;
};

/// The same for one output.
struct Output {
  template <typename Container, typename Element = detail::ElementOf<Container>,
            typename = std::enable_if_t<!std::is_const_v<Element>>>
  Output(Container&& elements)
      : memory{std::data(elements), std::size(elements) * sizeof(Element)}, suits(detail::suits<Element>) {}
  Output(kiln_output bytes) : memory(bytes) {}

  kiln_output memory;
  bool (*suits)(kiln_type) = detail::suits<std::byte>;
};

/// Code and weights. Copies share them.
class Model {
 public:
  explicit Model(const std::string& path, const kiln_load_options& options = KILN_LOAD_OPTIONS_INIT)
      : Model(load(kiln_model_load_with_options, path.c_str(), &options)) {}

  /// With the function `load_NAME` that `kiln emit` writes.
  explicit Model(kiln_status (*load_emitted)(const kiln_load_options*, kiln_model**),
                 const kiln_load_options& options = KILN_LOAD_OPTIONS_INIT)
      : Model(load(load_emitted, &options)) {}

  static Model from_memory(const void* data, size_t bytes, const kiln_load_options& options = KILN_LOAD_OPTIONS_INIT) {
    return load(kiln_model_load_from_memory_with_options, data, bytes, &options);
  }

  [[nodiscard]] const kiln_model* get() const { return handle_.get(); }

  [[nodiscard]] size_t input_count() const { return kiln_model_input_count(get()); }
  [[nodiscard]] size_t output_count() const { return kiln_model_output_count(get()); }
  [[nodiscard]] const kiln_tensor_info& input(size_t index) const {
    return detail::require_tensor(kiln_model_input(get(), index), "input", index);
  }
  [[nodiscard]] const kiln_tensor_info& output(size_t index) const {
    return detail::require_tensor(kiln_model_output(get(), index), "output", index);
  }

  /// Null unless the module takes a frame.
  [[nodiscard]] const kiln_frame_info* frame() const { return kiln_model_frame(get()); }
  /// The name of a class, or else `fallback`.
  [[nodiscard]] const char* label(size_t index, const char* fallback = "") const {
    const char* const name = kiln_model_label(get(), index);
    return name != nullptr && *name != '\0' ? name : fallback;
  }
  /// Null if there is no such key.
  [[nodiscard]] const char* metadata(const char* key) const { return kiln_model_metadata(get(), key); }
  [[nodiscard]] const char* device_name() const { return kiln_model_device_name(get()); }

 private:
  Model() = default;

  template <typename Function, typename... Arguments>
  static Model load(Function function, Arguments... arguments) {
    kiln_model* loaded = nullptr;
    throw_if_failed(function(arguments..., &loaded));
    Model model;
    model.handle_.reset(loaded, kiln_model_free);
    return model;
  }

  std::shared_ptr<kiln_model> handle_;
};

/// Memory for `size` elements, of the kind that a model's GPU reaches fastest. It serves as an `Input` or an `Output`.
template <typename T>
class IoBuffer {
 public:
  IoBuffer(const Model& model, size_t size) : size_(size) {
    kiln_buffer* made = nullptr;
    throw_if_failed(kiln_buffer_create(model.get(), size > SIZE_MAX / sizeof(T) ? SIZE_MAX : size * sizeof(T), &made));
    handle_.reset(made);
  }

  /// Ask again after each run that used the buffer, because OpenCL may move it.
  [[nodiscard]] T* data() const { return static_cast<T*>(kiln_buffer_data(handle_.get())); }
  [[nodiscard]] size_t size() const { return size_; }

 private:
  std::unique_ptr<kiln_buffer, detail::Free<kiln_buffer, kiln_buffer_free>> handle_;
  size_t size_;
};

/// The memory and threads for running a model, which it keeps alive. Only its first run allocates.
class Session {
 public:
  explicit Session(Model model, int threads = 0) : Session(std::move(model), with_threads(threads)) {}
  Session(Model model, const kiln_session_options& options) : model_(std::move(model)) {
    kiln_session* made = nullptr;
    throw_if_failed(kiln_session_create_with_options(model_.get(), &options, &made));
    handle_.reset(made);
  }
  Session(Session&&) = default;
  Session& operator=(Session&&) = default;
  ~Session() { handle_.reset(); }  // A run that was started must end before its buffers do.

  [[nodiscard]] kiln_session* get() const { return handle_.get(); }
  [[nodiscard]] const Model& model() const { return model_; }

  // NOLINTBEGIN(readability-make-member-function-const): they change the session behind the handle.
  void set_input_shape(size_t index, Span<const int64_t> shape) {
    throw_if_failed(kiln_session_set_input_shape(get(), index, shape.data(), shape.size()));
  }

  /// As in `run({image})` or `run({left, right}, {scores})`. Without `outputs`, the session uses memory of its own.
  void run(Span<const Input> inputs, Span<const Output> outputs = {}) { call(kiln_session_run, inputs, outputs); }

  /// The same, but it returns at once. The memory must last, and be left alone, until `wait`.
  void start(Span<const Input> inputs, Span<const Output> outputs = {}) { call(kiln_session_start, inputs, outputs); }

  void wait() { throw_if_failed(kiln_session_wait(get())); }
  /// Whether `wait` would return at once, after waiting for that for at most `longest`.
  bool poll(std::chrono::duration<unsigned, std::milli> longest = {}) {
    return kiln_session_poll(get(), longest.count()) != 0;
  }
  /// Any thread or signal handler may call it.
  void cancel() noexcept { kiln_session_cancel(get()); }
  // NOLINTEND(readability-make-member-function-const)

  /// An output's elements after a successful run, at its actual size. Valid until the next run begins, as is its shape.
  template <typename T>
  [[nodiscard]] Span<const T> output(size_t index) const {
    const kiln_tensor_info& tensor = result(index);
    detail::require_type(tensor, detail::suits<T>);
    return {static_cast<const T*>(tensor.data), tensor.data != nullptr ? tensor.bytes / sizeof(T) : 0};
  }
  [[nodiscard]] Span<const int64_t> output_shape(size_t index) const {
    const kiln_tensor_info& tensor = result(index);
    return {tensor.shape, tensor.rank};
  }

 private:
  static kiln_session_options with_threads(int threads) {
    kiln_session_options options = KILN_SESSION_OPTIONS_INIT;
    options.threads = threads;
    return options;
  }

  [[nodiscard]] const kiln_tensor_info& result(size_t index) const {
    return detail::require_tensor(kiln_session_output(get(), index), "output", index,
                                  "`kiln inspect` lists them, from 0; a run that was started has none until `wait`");
  }

  void call(decltype(kiln_session_run)* function, Span<const Input> inputs, Span<const Output> outputs) {
    inputs_.clear();
    for (const Input& input : inputs) {
      detail::require_type(model_.input(inputs_.size()), input.suits);
      inputs_.push_back(input.memory);
    }
    outputs_.clear();
    for (const Output& output : outputs) {
      detail::require_type(model_.output(outputs_.size()), output.suits);
      outputs_.push_back(output.memory);
    }
    if (outputs.empty()) {
      while (buffers_.size() < model_.output_count())
        buffers_.emplace_back(model_, model_.output(buffers_.size()).bytes);
      for (const IoBuffer<std::byte>& buffer : buffers_) outputs_.push_back({buffer.data(), buffer.size()});
    }
    throw_if_failed(function(get(), inputs_.data(), inputs_.size(), outputs_.data(), outputs_.size()));
  }

  /// First, so that an assignment ends its run before it frees the buffers.
  std::unique_ptr<kiln_session, detail::Free<kiln_session, kiln_session_free>> handle_;
  Model model_;
  std::vector<IoBuffer<std::byte>> buffers_;
  std::vector<kiln_input> inputs_;
  std::vector<kiln_output> outputs_;
};

}  // namespace wrapper
}  // namespace kiln
