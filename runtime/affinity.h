#pragma once

#include <pthread.h>
#include <sched.h>

#include <vector>

namespace kiln::runtime {

/// While it lives, the thread runs only on those of `processors` that it was allowed, and threads that it starts stay
/// there for good. It does nothing if that leaves none, and makes no system call if `processors` is empty.
class NarrowedAffinity {
 public:
  explicit NarrowedAffinity(const std::vector<int>& processors) {
    if (processors.empty() || sched_getaffinity(0, sizeof saved_, &saved_) != 0) return;
    cpu_set_t narrow{};
    for (const int processor : processors) {
      if (CPU_ISSET(processor, &saved_)) CPU_SET(processor, &narrow);
    }
    is_narrowed_ = !CPU_EQUAL(&narrow, &saved_) && sched_setaffinity(0, sizeof narrow, &narrow) == 0;
  }
  NarrowedAffinity(const NarrowedAffinity&) = delete;
  NarrowedAffinity& operator=(const NarrowedAffinity&) = delete;
  ~NarrowedAffinity() {
    if (is_narrowed_) sched_setaffinity(0, sizeof saved_, &saved_);
  }

 private:
  cpu_set_t saved_{};
  bool is_narrowed_ = false;
};

/// Linux often starts a thread on its creator's processor, and leaves it there for milliseconds although another is
/// idle. This moves it off, and then allows it all the caller's processors again.
inline void start_elsewhere(pthread_t thread) {
  cpu_set_t all{};
  const int own = sched_getcpu();
  if (own < 0 || sched_getaffinity(0, sizeof all, &all) != 0) return;
  cpu_set_t others = all;
  CPU_CLR(own, &others);
  if (pthread_setaffinity_np(thread, sizeof others, &others) == 0) pthread_setaffinity_np(thread, sizeof all, &all);
}

}  // namespace kiln::runtime
