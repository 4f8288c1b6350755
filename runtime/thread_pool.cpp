#include "runtime/thread_pool.h"

#include <algorithm>
#include <string>
#include <thread>
#include <utility>

#include "runtime/affinity.h"
#include "runtime/blocked_signals.h"
#include "runtime/cpu.h"
#include "runtime/error.h"
#include "runtime/float_mode.h"
#include "runtime/futex.h"
#include "runtime/rounding.h"

namespace kiln::runtime {
namespace {

/// An undisturbed thread calls the kernel six times, and threads finish within 1/32 of a share of each other.
constexpr int64_t max_slices = 32;

void relax_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

}  // namespace

int64_t ThreadPool::Share::slice_count() const { return std::min(tasks, max_slices); }

void ThreadPool::Share::offer(int64_t first, int64_t end) {
  first_task = first;
  tasks = end - first;
  unclaimed.store({0, static_cast<uint16_t>(slice_count())}, std::memory_order_release);
}

/// A thread that was descheduled in here may wake during a later job. Its claim is then a sound claim on that job.
std::optional<ThreadPool::Slices> ThreadPool::Share::claim(bool from_front) {
  Slices seen = unclaimed.load(std::memory_order_relaxed);
  while (seen.first < seen.end) {
    const int half = (seen.end - seen.first + 1) / 2;
    const auto cut = static_cast<uint16_t>(from_front ? seen.first + half : seen.end - half);
    const Slices front{seen.first, cut};
    const Slices back{cut, seen.end};
    if (unclaimed.compare_exchange_weak(seen, from_front ? back : front, std::memory_order_acquire,
                                        std::memory_order_relaxed)) {
      return from_front ? front : back;
    }
  }
  return std::nullopt;
}

ThreadPool::ThreadPool(int threads, size_t scratch_bytes, std::vector<int> processors)
    : shares_(threads),
      scratch_stride_(round_up(scratch_bytes, apart)),
      scratch_(scratch_stride_ * shares_.size()),
      is_oversubscribed_(shares_.size() > allowed_processors().size()),
      processors_(std::move(processors)) {
  workers_.reserve(threads);
  start();
}

void ThreadPool::start() {
  owner_ = {};
  workers_.clear();
  numbered_workers_ = 0;
  sleepers_ = 0;
  const auto run_worker = [](void* self) -> void* {
    auto& pool = *static_cast<ThreadPool*>(self);
    pool.serve(++pool.numbered_workers_);
    return nullptr;
  };
  const BlockedSignals blocked;
  const NarrowedAffinity affinity(processors_);
  for (int thread = 1; thread < threads(); ++thread) {
    pthread_t worker{};
    if (const int failure = pthread_create(&worker, nullptr, run_worker, this); failure != 0) {
      stop();
      throw Error(KILN_OUT_OF_RESOURCES,
                  "cannot start " + std::to_string(threads()) + " threads: " + describe_errno(failure),
                  "ask for fewer threads");
    }
    workers_.push_back(worker);
    start_elsewhere(worker);
  }
}

ThreadPool::~ThreadPool() { stop(); }

template <typename Condition>
bool ThreadPool::spin_until(const Condition& condition) const {
  if (condition()) return true;
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  do {
    for (int poll = 0; poll < 32; ++poll) {
      relax_processor();
      if (condition()) return true;
    }
    if (is_oversubscribed_) std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

void ThreadPool::run(abi::KernelFunction kernel, void* const* buffers, int64_t tasks) {
  if (tasks <= 1 || workers_.empty()) {
    if (tasks > 0) kernel(buffers, 0, tasks, scratch_.data());
    return;
  }
  if (owner_.is_inherited()) start();
  kernel_ = kernel;
  buffers_ = buffers;
  unfinished_tasks_.store(tasks, std::memory_order_relaxed);
  // Rounding up gives a spare task to the caller, which starts first.
  const auto boundary = [&](int thread) { return (tasks * thread + threads() - 1) / threads(); };
  for (int thread = 0; thread < threads(); ++thread) shares_[thread].offer(boundary(thread), boundary(thread + 1));
  announce();

  work(0);
  const auto is_finished = [&] { return unfinished_tasks_.load(std::memory_order_acquire) == 0; };
  if (spin_until(is_finished)) return;
  // The thread that holds the last tasks may be waiting for this very core.
  while (!is_finished()) std::this_thread::yield();
}

void ThreadPool::work(int thread) {
  void* const scratch = scratch_.data() + scratch_stride_ * thread;
  for (int distance = 0; distance < threads(); ++distance) {
    Share& share = shares_[(thread + distance) % threads()];
    int64_t finished = 0;
    while (const std::optional<Slices> slices = share.claim(distance == 0)) {
      const int64_t first = share.start_of(slices->first);
      const int64_t end = share.start_of(slices->end);
      kernel_(buffers_, first, end, scratch);
      finished += end - first;
    }
    if (finished > 0) unfinished_tasks_.fetch_sub(finished, std::memory_order_release);
  }
}

void ThreadPool::serve(int thread) {
  pthread_setname_np(pthread_self(), "kiln-worker");
  const KernelFloatMode float_mode;
  while (true) {
    const uint32_t seen = announcements_.load();
    if (is_stopping_.load()) return;
    work(thread);
    wait_for_announcement(seen);
  }
}

// Each side writes its own word and then reads the other's, in sequential consistency, so no wake-up is lost.

void ThreadPool::announce() {
  announcements_.fetch_add(1);
  if (sleepers_.load() > 0) wake_all(announcements_);
}

void ThreadPool::wait_for_announcement(uint32_t seen) {
  if (spin_until([&] { return announcements_.load(std::memory_order_relaxed) != seen; })) return;
  sleepers_.fetch_add(1);
  while (announcements_.load() == seen) sleep_while_equal(announcements_, seen);
  sleepers_.fetch_sub(1);
}

void ThreadPool::stop() {
  if (owner_.is_inherited()) return;
  is_stopping_.store(true);
  announce();
  for (const pthread_t worker : workers_) pthread_join(worker, nullptr);
  workers_.clear();
}

}  // namespace kiln::runtime
