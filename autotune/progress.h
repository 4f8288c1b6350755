// Tells the user how a search is going.
#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>

namespace kiln::autotune {

/// On a terminal, one line that is drawn again in place. Elsewhere, a plain line now and then.
class Progress {
 public:
  struct State {
    double elapsed_seconds = 0;
    int64_t trials = 0;
    double default_ms = 0;  ///< The model's time untuned, and with the best schedules so far. 0 while unknown.
    double best_ms = 0;
    std::string activity;  ///< Such as a kernel's description, or "timing finalists".
  };

  /// `columns` is the terminal's width, or nothing if `out` is no terminal: see `columns_of_standard_error`.
  Progress(double budget_seconds, std::ostream& out, std::optional<int> columns);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Erases the bar.
  ~Progress();

  /// Cheap enough to call after every trial.
  void update(const State& state);

  /// A line that stays, above the bar.
  void note(std::string_view line);

 private:
  void erase_bar();

  double budget_seconds_;
  std::ostream& out_;
  std::optional<int> columns_;
  std::string bar_;  ///< What the terminal shows.
  double next_seconds_ = 0;
};

std::optional<int> columns_of_standard_error();

}  // namespace kiln::autotune
