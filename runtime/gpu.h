// What the runtime asks of a GPU, whichever driver is behind it. Failures throw `Error`, with `KILN_DEVICE_ERROR`
// unless the cause is a lack of memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/abi.h"
#include "runtime/plan.h"

namespace kiln::runtime {

/// A device as its driver describes it. `choose_gpu` holds a plan against these limits before the device is opened.
struct GpuInfo {
  abi::Device api{};
  size_t index = 0;  ///< In its `GpuList`.
  std::string name;
  std::string platform;  ///< The OpenCL platform's name, or "CUDA".
  std::string version;   ///< What the device implements, such as "OpenCL 1.2" or "sm_87".
  std::string driver_version;
  bool is_gpu = true;          ///< OpenCL also runs on CPUs and simulators.
  bool shares_memory = false;  ///< With the CPU.
  uint32_t compute_units = 0;
  uint64_t max_threads = 0;         ///< In a one-dimensional work-group.
  uint64_t local_memory_bytes = 0;  ///< For one work-group.
  uint64_t memory_bytes = 0;
  uint64_t max_allocation_bytes = 0;
  std::vector<std::string> extensions;
  std::string problem;  ///< Why no module can use it, as a clause: "it has no compiler". Empty if it is usable.
};

struct GpuList {
  std::vector<GpuInfo> devices;
  std::string problem;  ///< Why there is no GPU, as a clause: "libcuda.so.1 was not found". Empty if there is one.
  std::string remedy = "install the GPU's driver";
};

/// A copy step, seen from the GPU. It is never empty.
struct GpuCopy {
  size_t step = 0;
  Operand start;  ///< In `gpu_arena`, or for a download also in `gpu_constant`.
  uint64_t bytes = 0;
};

/// Host memory from the driver, which the GPU reaches quickly: by DMA, or in place if `GpuProgram::maps_buffers`.
class GpuBuffer {
 public:
  virtual ~GpuBuffer() = default;

  /// Null from when a queue's work uses it in place until that queue's next wait, after which it may have moved.
  [[nodiscard]] virtual std::byte* data() const = 0;
};

/// One session's GPU arena and its stream of work, which is done in the order given. One thread at a time uses it,
/// though not always the same one. Only `wait` need block.
class GpuQueue {
 public:
  virtual ~GpuQueue() = default;

  /// From now on, the plan's shared place lies in `buffer`, or if that is null in the arena. The buffer is from the
  /// same program, which `maps_buffers`. Called only while nothing is enqueued.
  virtual void bind(size_t place, GpuBuffer* buffer) noexcept = 0;

  /// Enqueues the plan's steps [first, end), which are all GPU launches; one with no tasks does nothing. Every run
  /// divides the plan in the same way, and only `bind` moves an operand, so a range may be recorded and replayed.
  virtual void launch(size_t first, size_t end) = 0;

  /// The host memory belongs to the queue until the next `wait` or `drain`.
  virtual void upload(const GpuCopy& to, const std::byte* from) = 0;
  virtual void download(std::byte* to, const GpuCopy& from) = 0;

  /// Returns once everything enqueued is done, and the host has every bound buffer.
  virtual void wait() = 0;

  /// After any failure: waits as well as it can and forgets unfinished work and timings, so that the queue touches
  /// no host memory and can start another run.
  virtual void drain() noexcept = 0;

  /// Until this is called with null, the device's time for each launch and copy is added to `seconds[step]` by the time
  /// that the next `wait` returns. Called only while nothing is enqueued.
  virtual void time_into(double* seconds) noexcept = 0;
};

/// A plan's GPU program, built, and its GPU constants, uploaded. Sessions on any threads share it.
class GpuProgram {
 public:
  virtual ~GpuProgram() = default;

  /// The program outlives the queue.
  [[nodiscard]] virtual std::unique_ptr<GpuQueue> make_queue() const = 0;

  /// The program outlives the buffer. Null if the driver has nothing better than ordinary memory.
  [[nodiscard]] virtual std::unique_ptr<GpuBuffer> make_buffer(uint64_t bytes) const = 0;

  /// Whether kernels use buffers in place.
  [[nodiscard]] virtual bool maps_buffers() const = 0;

  /// The memory that each thread of a launch needs beyond its registers, by the driver's account: spilled registers,
  /// and arrays. Some drivers add the same amount to every kernel, and some always say 0.
  [[nodiscard]] virtual uint64_t private_bytes(size_t step) const = 0;
};

// Each driver has the same two entry points. Listing loads the driver, and reports its absence or failure in
// `problem` without throwing. Opening takes a listed device and a plan that outlives the result.

namespace opencl {
GpuList list_devices();
/// `same_code`, if there is one, is this device's program from the same source.
std::unique_ptr<GpuProgram> open_program(const GpuInfo& device, const Plan& plan,
                                         const GpuProgram* same_code = nullptr);
}  // namespace opencl

namespace cuda {
GpuList list_devices();
std::unique_ptr<GpuProgram> open_program(const GpuInfo& device, const Plan& plan);
}  // namespace cuda

}  // namespace kiln::runtime
