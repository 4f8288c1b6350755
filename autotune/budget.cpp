#include "autotune/budget.h"

#include <atomic>
#include <cmath>

namespace kiln::autotune {
namespace {

/// The fewest trials that show a trend.
constexpr size_t window = 24;

std::atomic<bool> interrupted = false;

double least_ms(std::span<const Trial> trials) { return std::ranges::min_element(trials, {}, &Trial::ms)->ms; }

}  // namespace

Budget::Budget(double seconds) : seconds_(seconds) {
  interrupted = false;
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
  sigaction(SIGINT, &action, &earlier_interrupt_);
  sigaction(SIGTERM, &action, &earlier_termination_);
}

Budget::~Budget() {
  sigaction(SIGINT, &earlier_interrupt_, nullptr);
  sigaction(SIGTERM, &earlier_termination_, nullptr);
}

bool Budget::is_interrupted() { return interrupted; }

double expected_gain(std::span<const Trial> trials) {
  // What is left to gain falls roughly with the square root of the trials. Of a recent trend, a part goes on.
  constexpr double first_gain = 0.15;
  constexpr double persistence = 0.3;
  if (trials.empty() || !std::isfinite(least_ms(trials))) return 0;
  const double best = least_ms(trials);
  const double earlier = least_ms(trials.first(trials.size() > window ? trials.size() - window : 1));
  return best * (first_gain * std::pow(static_cast<double>(trials.size()), -1.5) +
                 persistence * (1 - best / earlier) / window);
}

double gain_from_doubling(std::span<const Trial> trials) {
  if (trials.empty() || !std::isfinite(least_ms(trials))) return 0;
  if (trials.size() < window / 2) return 0.1 * least_ms(trials);
  return least_ms(trials.first(trials.size() / 2)) - least_ms(trials);
}

}  // namespace kiln::autotune
