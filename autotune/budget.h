// Where a search's time goes, and when it is up.
#pragma once

#include <algorithm>
#include <csignal>
#include <span>

#include "autotune/search/search.h"
#include "runtime/stopwatch.h"

namespace kiln::autotune {

/// The time since tuning began. While one exists, a first Ctrl-C or SIGTERM only ends the budget.
class Budget {
 public:
  explicit Budget(double seconds);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  [[nodiscard]] double seconds() const { return seconds_; }
  [[nodiscard]] double spent() const { return stopwatch_.seconds(); }
  [[nodiscard]] static bool is_interrupted();
  /// The seconds until `deadline`, which counts from the start. 0 once it has passed.
  [[nodiscard]] double until(double deadline) const { return is_interrupted() ? 0 : std::max(deadline - spent(), 0.0); }

 private:
  double seconds_;
  runtime::Stopwatch stopwatch_;
  struct sigaction earlier_interrupt_ = {};
  struct sigaction earlier_termination_ = {};
};

/// The milliseconds that one more trial is expected to take off a kernel. It grows with the kernel's time and with its
/// recent gains, and shrinks as trials go by.
double expected_gain(std::span<const Trial> trials);

/// The milliseconds that as many trials again may take off a kernel: what the later half of these did. Too few trials
/// say nothing, and leave a tenth of its time.
double gain_from_doubling(std::span<const Trial> trials);

}  // namespace kiln::autotune
