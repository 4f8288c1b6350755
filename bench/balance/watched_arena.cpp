#include "bench/balance/watched_arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "runtime/rounding.h"

namespace kiln::bench {
namespace {

constexpr size_t line_bytes = 64;
constexpr int nobody = -1;

size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

/// What the signal handler works on.
struct Watch {
  std::byte* start = nullptr;
  size_t page_bytes = 0;
  std::vector<uint8_t> is_touched;
};
Watch* watch = nullptr;

void on_fault(int signal, siginfo_t* fault, void* /*context*/) {
  const auto page = static_cast<size_t>(static_cast<std::byte*>(fault->si_addr) - watch->start) / watch->page_bytes;
  if (page >= watch->is_touched.size()) {
    static_cast<void>(std::signal(signal, SIG_DFL));
    return;
  }
  watch->is_touched[page] = 1;
  mprotect(watch->start + page * watch->page_bytes, watch->page_bytes, PROT_READ | PROT_WRITE);
}

std::vector<uint8_t> pages_touched_by(const std::function<void()>& work, const runtime::Mapping& memory) {
  Watch own{memory.data(), page_bytes(), std::vector<uint8_t>(memory.size() / page_bytes())};
  watch = &own;
  struct sigaction action = {};
  struct sigaction earlier = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, &earlier);
  mprotect(memory.data(), memory.size(), PROT_NONE);
  work();
  mprotect(memory.data(), memory.size(), PROT_READ | PROT_WRITE);
  sigaction(SIGSEGV, &earlier, nullptr);
  watch = nullptr;
  return std::move(own.is_touched);
}

}  // namespace

WatchedArena::WatchedArena(size_t bytes)
    : memory_(runtime::round_up(bytes + 1, page_bytes())),
      snapshot_(memory_.size()),
      writers_(memory_.size() / line_bytes, nobody) {}

int64_t WatchedArena::crossing_bytes(int threads, const std::function<void(int thread)>& run_share) {
  const size_t lines_in_page = page_bytes() / line_bytes;
  std::vector<int> takers(writers_.size());
  std::vector<int> new_writers(writers_.size(), nobody);
  for (int thread = 0; thread < threads; ++thread) {
    const std::vector<uint8_t> is_touched = pages_touched_by([&] { run_share(thread); }, memory_);
    for (size_t line = 0; line < writers_.size(); ++line) {
      if (is_touched[line / lines_in_page] == 0) continue;
      std::byte* const before = &snapshot_[line * line_bytes];
      if (std::memcmp(before, data() + line * line_bytes, line_bytes) != 0) {
        std::copy_n(data() + line * line_bytes, line_bytes, before);
        new_writers[line] = thread;
      } else if (writers_[line] != nobody && writers_[line] != thread) {
        ++takers[line];
      }
    }
  }
  int64_t lines = 0;
  for (size_t line = 0; line < writers_.size(); ++line) {
    if (new_writers[line] == nobody) {
      lines += takers[line];
    } else {
      writers_[line] = new_writers[line];
    }
  }
  return lines * static_cast<int64_t>(line_bytes);
}

}  // namespace kiln::bench
