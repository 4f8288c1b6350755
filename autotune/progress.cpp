#include "autotune/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "support/text.h"

namespace kiln::autotune {
namespace {

constexpr double seconds_between_bars = 0.1;
constexpr const char* erase_line = "\r\x1b[K";

/// For example "9:05" or "1:02:03".
std::string clock_time(double seconds) {
  const int64_t whole = std::llround(std::max(seconds, 0.0));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string summary(const Progress::State& state, double budget_seconds) {
  std::string text =
      fmt::format("{} left, {} trials", clock_time(budget_seconds - state.elapsed_seconds), state.trials);
  if (state.default_ms > 0 && state.best_ms > 0) {
    text += fmt::format(", {:.4g} -> {:.4g} ms ({:.2f}x)", state.default_ms, state.best_ms,
                        state.default_ms / state.best_ms);
  }
  return state.activity.empty() ? text : text + ", " + printable(state.activity);
}

/// A line that wraps cannot be erased. No character is wider on screen than it is long in bytes.
std::string cut_to(std::string text, size_t bytes) {
  const auto is_within_character = [&](size_t at) { return (static_cast<unsigned char>(text[at]) & 0xc0) == 0x80; };
  if (text.size() <= bytes) return text;
  while (bytes > 0 && is_within_character(bytes)) --bytes;
  text.resize(bytes);
  return text;
}

}  // namespace

Progress::Progress(double budget_seconds, std::ostream& out, std::optional<int> columns)
    : budget_seconds_(budget_seconds), out_(out), columns_(columns) {}

Progress::~Progress() { erase_bar(); }

void Progress::update(const State& state) {
  if (state.elapsed_seconds < next_seconds_) return;
  const double done = budget_seconds_ > 0 ? std::clamp(state.elapsed_seconds / budget_seconds_, 0.0, 1.0) : 1.0;
  const std::string text = fmt::format("{:3.0f}% {}", done * 100, summary(state, budget_seconds_));
  if (!columns_) {
    next_seconds_ = state.elapsed_seconds + std::clamp(budget_seconds_ / 20, 1.0, 60.0);
    out_ << text << '\n' << std::flush;
    return;
  }
  next_seconds_ = state.elapsed_seconds + seconds_between_bars;
  const int cells = std::clamp(*columns_ / 6, 4, 30);
  const std::string filled(static_cast<size_t>(done * cells), '#');
  bar_ = cut_to(fmt::format("[{:-<{}}] {}", filled, cells, text), std::max(*columns_ - 1, 1));
  out_ << erase_line + bar_ << std::flush;
}

void Progress::note(std::string_view line) {
  erase_bar();
  out_ << printable_lines(line) << '\n' << bar_ << std::flush;
}

void Progress::erase_bar() {
  if (!bar_.empty()) out_ << erase_line << std::flush;
}

std::optional<int> columns_of_standard_error() {
  const char* const terminal = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (terminal != nullptr && std::string_view(terminal) == "dumb")) return std::nullopt;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace kiln::autotune
