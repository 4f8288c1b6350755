#include "driver/tuning/logged_choice.h"

#include <fmt/core.h>

#include <variant>

namespace kiln::tuning {

std::optional<std::string> why_stale(const autotune::Choice& choice, const autotune::Task& task,
                                     std::span<const autotune::Record> records) {
  const OrRefusal<autotune::Point> point = task.examine_logged(choice);
  if (const auto* refusal = std::get_if<Refusal>(&point)) return refusal->reason;
  // The default is what a kernel would fall back on anyway.
  if (autotune::Choice{choice.implementation, choice.knobs} == task.space.standard()) return std::nullopt;
  for (const autotune::Record& record : records) {
    if (record.choice == choice && !has_time(record.outcome) && record.outcome != runner::Outcome::refused)
      return fmt::format("its schedule was once logged as '{}'", name_of(record.outcome));
  }
  return std::nullopt;
}

}  // namespace kiln::tuning
