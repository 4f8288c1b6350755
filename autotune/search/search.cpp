#include "autotune/search/search.h"

#include <cmath>

namespace kiln::autotune {
namespace {

constexpr int generations = 3;
/// New points in each generation, for each that is to be measured.
constexpr size_t litter_for_proposal = 3;
constexpr size_t parents = 8;
/// Most inventions are infeasible or old, and cost little to refuse.
constexpr size_t attempts_for_point = 64;
constexpr uint64_t one_explorer_in = 8;

}  // namespace

Search::Search(Space space, Examiner examine, uint64_t seed)
    : space_(std::move(space)), examine_(std::move(examine)), random_(seed) {
  // An implementation's defaults beat nearly all of its random choices, so breeding alone would misjudge it.
  for (const Space::AlgorithmKnobs& algorithm : space_.algorithms)
    suggestions_.push_back(space_.nearest({algorithm.implementation}));
}

std::vector<Proposal> Search::propose(size_t count, const CostModel& model) {
  std::vector<Proposal> proposals;
  const auto take = [&](const Point& point) {
    if (proposals.size() == count || !tried_.insert(point.loops).second) return;
    proposals.push_back({point});
    const Features* features = &point.features;
    if (model.is_trained()) proposals.back().predicted = model.score({&features, 1}).front();
  };
  while (!suggestions_.empty() && proposals.size() < count) {
    const Choice choice = space_.nearest(suggestions_.front());
    suggestions_.erase(suggestions_.begin());
    discover(choice);
    if (const std::optional<Point>& point = examined_.at(choice)) take(*point);
  }
  if (proposals.size() == count) return proposals;

  const std::vector<Scored> population = evolve(litter_for_proposal * count, model);
  for (const Scored& next : population) {
    if (random_() % one_explorer_in == 0) take(*population[random_() % population.size()].point);
    take(*next.point);
  }
  return proposals;
}

bool Search::is_untried(const Choice& foreign) {
  const Choice choice = space_.nearest(foreign);
  discover(choice);
  const std::optional<Point>& point = examined_.at(choice);
  return point && !tried_.contains(point->loops);
}

void Search::observe(const Trial& trial) {
  exclude(trial.point);
  trials_.push_back(trial);
}

std::vector<const Trial*> Search::leaders(size_t count) const {
  std::vector<const Trial*> sorted;
  for (const Trial& trial : trials_) {
    if (std::isfinite(trial.ms)) sorted.push_back(&trial);
  }
  std::ranges::stable_sort(sorted, {}, &Trial::ms);
  sorted.resize(std::min(count, sorted.size()));
  return sorted;
}

Ranking Search::ranking() const {
  Ranking ranking;
  ranking.reserve(trials_.size());
  for (const Trial& trial : trials_) ranking.push_back({trial.point.features, trial.ms});
  return ranking;
}

const Point* Search::discover(const Choice& choice) {
  const auto [entry, is_new] = examined_.try_emplace(choice);
  if (!is_new) return nullptr;
  OrRefusal<Point> point = examine_(choice);
  if (std::holds_alternative<Refusal>(point)) return nullptr;
  return untried_.emplace_back(&entry->second.emplace(std::get<Point>(std::move(point))));
}

std::vector<const Point*> Search::discover(size_t count, const std::function<Choice()>& invent) {
  std::vector<const Point*> points;
  for (size_t attempt = 0; attempt < count * attempts_for_point && points.size() < count; ++attempt) {
    if (const Point* point = discover(invent())) points.push_back(point);
  }
  return points;
}

std::vector<Search::Scored> Search::evolve(size_t litter, const CostModel& model) {
  std::vector<Scored> population;
  const auto admit = [&](std::vector<const Point*> points) {
    std::erase_if(points, [&](const Point* point) { return tried_.contains(point->loops); });
    auto features = transformed(points, [](const Point* point) { return &point->features; });
    const std::vector<float> scores = model.score(features);
    for (size_t i = 0; i < points.size(); ++i) population.push_back({points[i], scores[i]});
    std::ranges::stable_sort(population, std::greater(), &Scored::score);
  };
  discover(litter, [&] { return space_.sample(random_); });
  admit(untried_);
  for (int generation = 0; generation < generations; ++generation)
    admit(discover(litter, [&] { return breed(population); }));
  if (!model.is_trained()) std::ranges::shuffle(population, random_);
  return population;
}

/// Parents are the fastest that were measured, and the fastest by the model.
Choice Search::breed(const std::vector<Scored>& population) {
  const std::vector<const Trial*> measured = leaders(parents);
  const auto parent = [&]() -> Choice {
    // The lesser of two draws favours the front.
    const auto place = [&](size_t size) { return std::min(random_() % size, random_() % size); };
    if (!population.empty() && random_() % 2 == 0)
      return population[place(std::min(parents, population.size()))].point->choice;
    return measured.empty() ? space_.default_choice() : measured[place(measured.size())]->point.choice;
  };
  const Choice first = parent();
  return random_() % 4 == 0 ? space_.cross(first, parent(), random_) : space_.mutate(first, random_);
}

}  // namespace kiln::autotune
