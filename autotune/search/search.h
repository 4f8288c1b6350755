// The search of one kernel's space: evolution on the cost model's predictions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "autotune/search/cost_model.h"
#include "autotune/search/task.h"

namespace kiln::autotune {

struct Proposal {
  Point point;
  std::optional<double> predicted;  ///< The model's score, if it has been trained.
};

struct Trial {
  Point point;
  double ms = 0;  ///< Infinite for a failure.
};

class Search {
 public:
  using Examiner = std::function<OrRefusal<Point>(const Choice&)>;

  Search(Space space, Examiner examine, uint64_t seed);

  /// Has a choice tried next, before any of the search's own.
  void suggest(const Choice& choice) { suggestions_.insert(suggestions_.begin(), choice); }

  /// Up to `count` points whose loops differ from all that were proposed or observed. Most are what the model likes
  /// best, and a few are there to prove it wrong. None means that the space is exhausted.
  std::vector<Proposal> propose(size_t count, const CostModel& model);

  /// Whether the nearest choice in this space is feasible, and has loops that were neither proposed nor observed.
  bool is_untried(const Choice& foreign);

  /// Keeps a point's loops from being proposed.
  void exclude(const Point& point) { tried_.insert(point.loops); }
  void observe(const Trial& trial);

  [[nodiscard]] const std::vector<Trial>& trials() const { return trials_; }
  /// The fastest trials that did not fail, fastest first.
  [[nodiscard]] std::vector<const Trial*> leaders(size_t count) const;
  [[nodiscard]] Ranking ranking() const;

 private:
  struct Scored {
    const Point* point = nullptr;
    float score = 0;
  };

  /// Null if the choice is infeasible or was examined before.
  const Point* discover(const Choice& choice);
  std::vector<const Point*> discover(size_t count, const std::function<Choice()>& invent);
  /// The points that have yet to be tried, best first.
  std::vector<Scored> evolve(size_t litter, const CostModel& model);
  Choice breed(const std::vector<Scored>& population);

  Space space_;
  Examiner examine_;
  Random random_;
  std::vector<Choice> suggestions_;
  std::map<Choice, std::optional<Point>> examined_;
  std::vector<const Point*> untried_;
  std::set<std::string> tried_;  ///< By their loops.
  std::vector<Trial> trials_;
};

}  // namespace kiln::autotune
