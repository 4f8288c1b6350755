// Shares a budget and one cost model among a model's distinct kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "autotune/search/improvements.h"
#include "autotune/tuned_kernel.h"

namespace kiln::autotune {

/// A kernel, and the layers of a model that it computes.
struct KernelUse {
  TunedKernel* kernel = nullptr;
  std::vector<Tensor> results;     ///< One for each layer.
  std::vector<std::string> nodes;  ///< The model's names for them.

  [[nodiscard]] double count() const { return static_cast<double>(results.size()); }
};
using KernelUses = std::vector<KernelUse>;

/// The milliseconds that the best schedules so far take off the defaults.
double gain_of(const KernelUses& uses);

/// The share of their time that as many trials again may take off.
double share_left_to_gain(const KernelUses& uses);

enum class SearchEnd {
  deadline,
  exhausted,  ///< Every schedule has been tried.
  settled,    ///< As many trials again are unlikely to take 1% off the kernels' time.
};

class KernelTuner {
 public:
  /// The model learns from the context's log, and from `lessons`, which other logs hold.
  KernelTuner(Context& context, uint64_t network_bytes, std::vector<Record> lessons);

  TunedKernel& kernel_for(const Layer& layer);
  /// In order of their arithmetic, most first.
  KernelUses uses_of(const std::vector<Layer>& layers);

  /// Times the defaults, and then gives each batch to the kernel from which a second should gain most. `reserve`
  /// says how long before the deadline to stop.
  SearchEnd search(const KernelUses& uses, double deadline, const std::function<double()>& reserve = nullptr);
  /// Up to `count` trials, and fewer if the time is short.
  void search(TunedKernel& kernel, size_t count, double deadline);
  /// The kernels with most to gain are timed first.
  void time_finalists(KernelUses uses, double deadline);

  /// One candidate, for a task that is measured elsewhere. None if its space is exhausted.
  std::optional<Proposal> propose(TunedTask& task);

  [[nodiscard]] size_t outdated_records() const;
  /// Over all kernels so far.
  [[nodiscard]] double seconds_for_trial() const;

 private:
  void learn();

  Context& context_;
  uint64_t network_bytes_;
  std::vector<Record> lessons_;
  std::map<std::string, std::unique_ptr<TunedKernel>> kernels_;
  CostModel model_;
  std::vector<Improvement> improvements_;
  double next_training_ = 0;
  double search_seconds_ = 0;
  size_t trials_ = 0;
};

}  // namespace kiln::autotune
