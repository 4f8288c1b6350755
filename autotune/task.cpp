#include "autotune/task.h"

#include "ir/printer.h"
#include "passes/build_loops.h"
#include "runtime/checksum.h"

namespace kiln::autotune {

OrRefusal<Point> Task::examine(const Choice& choice) const {
  const OrRefusal<std::vector<Computation>> made = computations(choice);
  if (const auto* refusal = std::get_if<Refusal>(&made)) return *refusal;
  std::vector<Stmt> nests;
  std::string text;
  for (const Computation& computation : std::get<std::vector<Computation>>(made)) {
    const OrRefusal<Stmt> nest = build_loops(computation);
    if (const auto* refusal = std::get_if<Refusal>(&nest)) return *refusal;
    text += to_string(nests.emplace_back(std::get<Stmt>(nest)));
  }
  return Point{{choice.implementation, choice.knobs, digest_of(text)}, features_of(nests, target, flops)};
}

OrRefusal<Point> Task::examine_logged(const Choice& choice) const {
  if (const std::optional<std::string> objection = space.objection(choice)) return Refusal{*objection};
  OrRefusal<Point> result = examine(choice);
  const auto* point = std::get_if<Point>(&result);
  if (point != nullptr && point->choice.loops != choice.loops) return Refusal{"the kernel's loops have changed"};
  return result;
}

std::string digest_of(std::string_view text) {
  runtime::Checksum checksum;
  checksum.add(reinterpret_cast<const std::byte*>(text.data()), text.size());
  return fmt::format("{:016x}", checksum.value());
}

}  // namespace kiln::autotune
