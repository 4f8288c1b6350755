#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/abi.h"
#include "runtime/mapping.h"
#include "runtime/process_mark.h"

namespace kiln::runtime {

constexpr int max_threads = 1024;

/// How long an idle worker spins before it sleeps. Ten times what it costs to wake a sleeper, and a small part of the
/// time between a camera's frames.
constexpr std::chrono::microseconds spin_time(500);

/// The one parallel loop.
///
/// Thread t always starts on the t-th contiguous share of a kernel's tasks, so what it wrote in one layer is still in
/// its core's cache for the next. It takes its share from the front, half of the remainder at a time, and then helps
/// the others from the back. Nobody waits for a thread that holds no tasks, so a late or sleeping worker costs only
/// its help.
class ThreadPool {
 public:
  /// `threads` includes the caller. Each gets `scratch_bytes` of its own. Workers stay on `processors`, unless that
  /// is empty. Throws `Error` if one cannot be started.
  ThreadPool(int threads, size_t scratch_bytes, std::vector<int> processors = {});
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] int threads() const { return static_cast<int>(shares_.size()); }

  [[nodiscard]] const std::vector<int>& processors() const { return processors_; }

  /// Returns when every task is done. One thread at a time may call it, inside a `KernelFloatMode`. In a child of
  /// `fork` it starts the workers again, and so may throw.
  void run(abi::KernelFunction kernel, void* const* buffers, int64_t tasks);

 private:
  /// Two cache lines, because processors fetch them in pairs.
  static constexpr size_t apart = 128;

  /// Parts of a share. A share has few enough that both bounds fit in one atomic word.
  struct alignas(uint32_t) Slices {
    uint16_t first;
    uint16_t end;
  };

  struct alignas(apart) Share {
    std::atomic<Slices> unclaimed{Slices{0, 0}};
    /// These may be read only while holding a claim, which keeps the job from ending and the next from starting.
    int64_t first_task = 0;
    int64_t tasks = 0;

    void offer(int64_t first, int64_t end);
    std::optional<Slices> claim(bool from_front);
    [[nodiscard]] int64_t slice_count() const;
    [[nodiscard]] int64_t start_of(int64_t slice) const { return first_task + tasks * slice / slice_count(); }
  };

  void start();
  void serve(int thread);
  void work(int thread);
  void announce();
  void wait_for_announcement(uint32_t seen);
  void stop();

  /// Polls for about as long as the gaps between a run's kernels last. Returns whether the condition came true.
  template <typename Condition>
  bool spin_until(const Condition& condition) const;

  std::vector<Share> shares_;
  size_t scratch_stride_;
  Mapping scratch_;
  bool is_oversubscribed_;  ///< With more threads than processors, one that spins keeps another from working.
  std::vector<int> processors_;
  std::vector<pthread_t> workers_;  ///< Not `std::thread`s, which a child of `fork` could neither join nor drop.
  std::atomic<int> numbered_workers_{0};
  ProcessMark owner_;

  // What a worker needs to start comes in the cache line that it polls.
  alignas(apart) std::atomic<uint32_t> announcements_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> is_stopping_{false};
  abi::KernelFunction kernel_ = nullptr;  ///< Like `buffers_`, read only while holding a claim.
  void* const* buffers_ = nullptr;

  alignas(apart) std::atomic<int64_t> unfinished_tasks_{0};
};

}  // namespace kiln::runtime
