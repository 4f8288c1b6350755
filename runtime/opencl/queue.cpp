#include "runtime/opencl/queue.h"

#include <cstring>
#include <string>
#include <utility>

#include "runtime/rounding.h"
#include "runtime/stopwatch.h"

namespace kiln::runtime::opencl {
namespace {

/// Timing holds an event for every command, and thousands of them exhaust a Mali's memory.
constexpr size_t max_timed_commands = 256;

/// Stands for the step of a command that belongs to none.
constexpr size_t no_step = SIZE_MAX;

double seconds_taken(cl_event event) {
  const auto start = query<cl_ulong>(api().clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START);
  const auto end = query<cl_ulong>(api().clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END);
  return end > start ? static_cast<double>(end - start) * 1e-9 : 0;
}

}  // namespace

Queue::Queue(const Program& program)
    : program_(program),
      commands_(program.make_command_queue(0)),
      timed_commands_(program.make_command_queue(CL_QUEUE_PROFILING_ENABLE)) {
  const std::vector<Step>& steps = program.plan().steps;
  const bool shares_memory = program.info().shares_memory;
  const uint64_t arena_bytes = round_up(program.plan().gpu.arena_bytes, abi::buffer_alignment);
  arena_ = program.make_buffer(CL_MEM_READ_WRITE | (shares_memory ? CL_MEM_ALLOC_HOST_PTR : 0), arena_bytes, nullptr);

  for (size_t index = 0; index < steps.size(); ++index) {
    if (!steps[index].is_gpu_launch()) continue;
    kernels_.resize(index);
    kernels_.push_back(bind_kernel(steps[index]));
  }
  windows_.resize(kernels_.size() + 1);
  size_t window_count = 0;
  for (size_t position = 0; shares_memory && position < windows_.size(); ++position) {
    if (position == 0 || kernels_[position - 1]) windows_[position] = windows_from(steps, position);
    window_count += windows_[position].size();
  }
  deferred_.reserve(steps.size());
  watched_.reserve(steps.size() + window_count);

  // Drivers allocate at first use, so this also brings a lack of memory to light now and not in a run.
  if (arena_bytes == 0) return;
  const cl_uint zero = 0;
  check(api().clEnqueueFillBuffer(commands(), arena_.get(), &zero, sizeof zero, 0, arena_bytes, 0, nullptr, nullptr),
        "clear the arena");
  finish();
}

void Queue::launch(size_t first, size_t end) {
  hand_arena_to_device();
  position_ = end;
  const std::vector<Step>& steps = program_.plan().steps;
  while (end > first && steps[end - 1].tasks == 0) --end;
  for (size_t index = first; index < end; ++index) {
    const Step& step = steps[index];
    if (step.tasks == 0) continue;
    const size_t group = step.threads;
    const size_t total = group * static_cast<size_t>(step.tasks);
    // An event costs time, so an ordinary run has one only at the end of the range.
    const bool is_watched = seconds_ != nullptr || index + 1 == end;
    cl_event event = nullptr;
    const cl_int status = api().clEnqueueNDRangeKernel(commands(), kernels_[index].get(), 1, nullptr, &total, &group, 0,
                                                       nullptr, is_watched ? &event : nullptr);
    if (status != CL_SUCCESS) fail(status, "launch the kernel '" + step.text + "'");
    if (is_watched) watch(event, index);
    if (seconds_ != nullptr && watched_.size() >= max_timed_commands) finish();
  }
  check(api().clFlush(commands()), "start the GPU's work");  // It can then overlap the CPU steps that follow.
}

void Queue::upload(const GpuCopy& to, const std::byte* from) {
  if (std::byte* const address = mapped_address(to)) {
    copy_on_host(address, from, to);
    return;
  }
  hand_arena_to_device();
  cl_event event = nullptr;
  check(api().clEnqueueWriteBuffer(commands(), arena_.get(), CL_FALSE, to.offset, to.bytes, from, 0, nullptr, &event),
        "copy to the GPU");
  watch(event, to.step);
}

void Queue::download(std::byte* to, const GpuCopy& from) {
  if (const std::byte* const address = mapped_address(from)) {
    copy_on_host(to, address, from);
  } else if (window_with(from) != nullptr) {
    deferred_.push_back({to, from});
  } else {
    hand_arena_to_device();
    enqueue_read({to, from});
  }
}

void Queue::wait() {
  map_windows();
  finish();
  for (const auto& [to, from] : deferred_) copy_on_host(to, mapped_address(from), from);
  deferred_.clear();
  if (position_ == kernels_.size()) program_.save_binary();
}

void Queue::drain() noexcept {
  // Statuses go unread here: a failure is already being reported, and a lost device will fail the next run too.
  for (Window& window : windows_[position_]) {
    if (window.address == nullptr) continue;
    api().clEnqueueUnmapMemObject(commands(), arena_.get(), std::exchange(window.address, nullptr), 0, nullptr,
                                  nullptr);
  }
  api().clFinish(commands());
  deferred_.clear();
  watched_.clear();
  position_ = 0;
}

cl_mem Queue::buffer(abi::Space space) const {
  return space == abi::Space::gpu_arena ? arena_.get() : program_.constants();
}

Owned<cl_kernel> Queue::bind_kernel(const Step& step) const {
  Owned<cl_kernel> kernel = program_.make_kernel(step.text);
  cl_uint argument = 0;
  for (const Operand& operand : step.operands) {
    cl_mem memory = buffer(operand.space);
    const auto offset = static_cast<cl_uint>(operand.offset / abi::buffer_alignment);
    check(api().clSetKernelArg(kernel.get(), argument++, sizeof(cl_mem), static_cast<const void*>(&memory)),
          "pass a buffer to a kernel");
    check(api().clSetKernelArg(kernel.get(), argument++, sizeof offset, &offset), "pass an offset to a kernel");
  }
  return kernel;
}

void Queue::enqueue_read(const Download& download) {
  const auto& [to, from] = download;
  cl_event event = nullptr;
  check(api().clEnqueueReadBuffer(commands(), buffer(from.space), CL_FALSE, from.offset, from.bytes, to, 0, nullptr,
                                  &event),
        "copy from the GPU");
  watch(event, from.step);
}

void Queue::watch(cl_event event, size_t step) { watched_.push_back({Owned<cl_event>(event), step}); }

/// `clFinish` may succeed although a command has failed. Only the command's event says so.
void Queue::finish() {
  check(api().clFinish(commands()), "finish the GPU's work");
  for (const auto& [event, step] : watched_) {
    const auto status = query<cl_int>(api().clGetEventInfo, event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS);
    if (status < 0) fail(status, step == no_step ? "map the arena" : "run the steps up to " + std::to_string(step));
    if (seconds_ != nullptr && step != no_step) seconds_[step] += seconds_taken(event.get());
  }
  watched_.clear();
}

/// The addresses are known at once, but may be used only after the `finish` that follows.
void Queue::map_windows() {
  for (Window& window : windows_[position_]) {
    if (window.address != nullptr) continue;
    cl_int status = CL_SUCCESS;
    cl_event event = nullptr;
    void* const address =
        api().clEnqueueMapBuffer(commands(), arena_.get(), CL_FALSE, CL_MAP_READ | CL_MAP_WRITE, window.offset,
                                 window.end - window.offset, 0, nullptr, &event, &status);
    check(status, "map the arena");
    window.address = static_cast<std::byte*>(address);
    watch(event, no_step);
  }
}

/// Comes before every command that may touch the arena.
void Queue::hand_arena_to_device() {
  for (Window& window : windows_[position_]) {
    if (window.address == nullptr) continue;
    check(api().clEnqueueUnmapMemObject(commands(), arena_.get(), window.address, 0, nullptr, nullptr),
          "unmap the arena");
    window.address = nullptr;
  }
  for (const Download& download : deferred_) enqueue_read(download);
  deferred_.clear();
}

const Window* Queue::window_with(const GpuCopy& copy) const {
  if (copy.space != abi::Space::gpu_arena) return nullptr;
  for (const Window& window : windows_[position_]) {
    if (window.offset <= copy.offset && copy.offset + copy.bytes <= window.end) return &window;
  }
  return nullptr;
}

/// Null unless it is mapped, which also means that the device is idle.
std::byte* Queue::mapped_address(const GpuCopy& copy) const {
  const Window* const window = window_with(copy);
  return window != nullptr && window->address != nullptr ? window->address + (copy.offset - window->offset) : nullptr;
}

void Queue::copy_on_host(std::byte* to, const std::byte* from, const GpuCopy& copy) {
  const Stopwatch stopwatch;
  std::memcpy(to, from, copy.bytes);
  if (seconds_ != nullptr) seconds_[copy.step] += stopwatch.seconds();
}

}  // namespace kiln::runtime::opencl
