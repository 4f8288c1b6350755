#include "autotune/tune_layouts.h"

#include <tuple>

#include "autotune/search/cheapest_layouts.h"
#include "graph/pipeline.h"

namespace kiln::autotune {
namespace {

constexpr size_t borrowed_schedules = 2;
/// A variant that comes this close on borrowed schedules is worth a search of its own.
constexpr double promising_ratio = 1.08;
constexpr size_t own_trials = 8;
/// Keeps noise alone from changing a layout.
constexpr double handicap = 1.01;
constexpr size_t sampled_variants = 15;
constexpr double least_sampled_gain = 0.05;  ///< The least of several noisy times gains a few percent by chance.

double best_ms(const TunedKernel& kernel) {
  return kernel.best() ? kernel.best()->ms : std::numeric_limits<double>::infinity();
}

class LayoutTuner {
 public:
  LayoutTuner(const GroupedGraph& grouped, const Target& target, KernelTuner& tuner)
      : free_(free_values(grouped)), tuner_(tuner) {
    const GroupedGraph stored = with_storage(grouped);
    for (const LayoutChoice& choice : layout_variants(free_))
      layers_[key(choice)] = &tuner.kernel_for(layer_with(choice, grouped, stored, free_, target));
    for (const FreeValue& value : free_) {
      for (const bool into_other : {false, true})
        reorders_[{value.writer, into_other}] =
            &tuner.kernel_for(reorder_layer(value, into_other, grouped, stored, target));
    }
  }

  /// Whether the slowest layers gain anything from other layouts, even with no reorder to pay for.
  bool looks_promising(double deadline) {
    std::vector<Variant> sample = variants();
    if (sample.size() <= sampled_variants) return true;
    std::ranges::stable_sort(sample, std::greater(),
                             [](const Variant& each) { return each.baseline->best() ? best_ms(*each.baseline) : 0; });
    sample.resize(sampled_variants);
    std::map<const TunedKernel*, double> least_ms;
    for (const Variant& variant : sample) {
      try_borrowed_schedules(variant, deadline);
      double& least = least_ms.try_emplace(variant.baseline, best_ms(*variant.baseline)).first->second;
      least = std::min(least, best_ms(*variant.kernel));
    }
    double gain = 0;
    for (const auto& [baseline, least] : least_ms) gain += 1 - least / best_ms(*baseline);
    return gain > least_sampled_gain * static_cast<double>(least_ms.size());
  }

  void measure(double deadline) {
    const std::vector<Variant> all = variants();
    for (const Variant& variant : all) try_borrowed_schedules(variant, deadline);
    for (const auto& [place, reorder] : reorders_) {
      if (!reorder->baseline()) tuner_.search(*reorder, 1, deadline);
    }
    for (const auto& [kernel, baseline] : all) {
      if (best_ms(*kernel) < promising_ratio * best_ms(*baseline)) tuner_.search(*kernel, own_trials, deadline);
    }
  }

  [[nodiscard]] std::vector<LayoutChoice> choose() const {
    const auto layer = [&](const LayoutChoice& choice) {
      const TunedKernel& baseline = *layers_.at(key({choice.group}));
      if (choice == LayoutChoice{choice.group}) return baseline.best() ? best_ms(baseline) : 0;
      return baseline.best() ? handicap * best_ms(*layers_.at(key(choice))) : best_ms(baseline);
    };
    const auto reorder = [&](const FreeValue& value, bool into_other) {
      return best_ms(*reorders_.at({value.writer, into_other}));
    };
    return cheapest_layouts(free_, {layer, reorder});
  }

 private:
  using Key = std::tuple<size_t, bool, bool>;

  struct Variant {
    TunedKernel* kernel;
    TunedKernel* baseline;  ///< The same layer in the default layouts.
  };

  static Key key(const LayoutChoice& choice) { return {choice.group, choice.reads_other, choice.writes_other}; }

  void try_borrowed_schedules(const Variant& variant, double deadline) {
    const auto [kernel, baseline] = variant;
    if (!baseline->baseline()) tuner_.search(*baseline, 1, deadline);
    if (kernel->baseline()) return;
    kernel->imitate(*baseline, borrowed_schedules);
    tuner_.search(*kernel, kernel->layer().primitive() != nullptr ? 1 + borrowed_schedules : 1, deadline);
  }

  /// In the model's order, so that if time runs out, those that were measured are neighbours.
  [[nodiscard]] std::vector<Variant> variants() const {
    std::vector<Variant> variants;
    std::set<TunedKernel*> seen;
    for (const auto& [place, kernel] : layers_) {
      TunedKernel* baseline = layers_.at(key({std::get<size_t>(place)}));
      if (kernel != baseline && seen.insert(kernel).second) variants.push_back({kernel, baseline});
    }
    return variants;
  }

  std::vector<FreeValue> free_;
  KernelTuner& tuner_;
  std::map<Key, TunedKernel*> layers_;
  std::map<std::pair<size_t, bool>, TunedKernel*> reorders_;
};

}  // namespace

std::vector<LayoutChoice> tune_layouts(const GroupedGraph& grouped, const Target& target, KernelTuner& tuner,
                                       double deadline) {
  LayoutTuner layouts(grouped, target, tuner);
  if (!layouts.looks_promising(deadline)) return {};
  layouts.measure(deadline);
  return layouts.choose();
}

}  // namespace kiln::autotune
