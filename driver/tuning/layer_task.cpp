#include "driver/tuning/layer_task.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace kiln::tuning {
namespace {

using Offers = std::vector<std::pair<std::string_view, Offer>>;

const char* const generic = "generic";

autotune::Space space_of(const Layer& layer, const Offers& offers) {
  const std::string standard = layer.steps(std::nullopt).back().explanation.implementation;
  autotune::Space space;
  if (standard == generic) space.families.push_back({generic});
  for (const auto& [name, offer] : offers) {
    space.families.insert(name == standard ? space.families.begin() : space.families.end(),
                          {std::string(name), offer.knobs});
  }
  return space;
}

OrRefusal<std::vector<Computation>> computations_of(const Layer& layer, const Offers& offers,
                                                    const autotune::Choice& choice) {
  for (const auto& [name, offer] : offers) {
    if (name != choice.implementation) continue;
    const OrRefusal<Realisation> realisation = offer.realise(choice.knobs);
    if (const auto* refusal = std::get_if<Refusal>(&realisation)) return *refusal;
  }
  std::vector<Computation> computations;
  for (Step& step : layer.steps(schedule_of(choice))) computations.push_back(std::move(step.computation).value());
  return computations;
}

}  // namespace

std::string key_of(const Layer& layer) {
  const Target& target = layer.target();
  const bool is_half = target.gpu && target.gpu->prefers_half;
  // A search with Winograd has barely tried the other schedules, and one without it may have missed the best.
  const char* const restriction = target.allows_winograd ? "" : " no-winograd";
  return autotune::digest_of(fmt::format("{} {} {}{}\n{}", target.name, target.gpu ? "gpu" : "cpu",
                                         is_half ? "fp16" : "fp32", restriction, layer.structure()));
}

autotune::Task make_task(const Layer& layer) {
  const Offers offers = layer.offers();
  return {key_of(layer),
          layer.description(),
          layer.target(),
          space_of(layer, offers),
          [layer, offers](const autotune::Choice& choice) { return computations_of(layer, offers, choice); },
          layer.flops()};
}

std::optional<TunedSchedule> schedule_of(const autotune::Choice& choice) {
  if (choice.implementation == generic) return std::nullopt;
  return TunedSchedule{choice.implementation, choice.knobs};
}

}  // namespace kiln::tuning
