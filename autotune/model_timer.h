// Compiles the whole model under some decisions, and times such builds in turns.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "autotune/context.h"
#include "driver/run/match_inputs.h"
#include "graph/decisions.h"
#include "graph/plan/plan.h"

namespace kiln::autotune {

struct Build {
  struct StepFacts {
    size_t results = 0;  ///< How many groups it serves.
    bool is_gpu_launch = false;
    bool is_transfer = false;
    int64_t bytes = 0;
  };

  Decisions decisions;
  Image image;
  std::vector<StepFacts> steps;
  std::unordered_multimap<Tensor, size_t> steps_by_result;
  uint64_t bytes = 0;  ///< The weights and the arena.

  /// What a profile of it gives the kernels that write these values. Kernels that share a launch get equal shares.
  [[nodiscard]] double ms_of(std::span<const Tensor> results, const Measurement& profile) const;
};

class ModelTimer {
 public:
  /// Compiles the untuned model and times it. Throws `InputError` if the device cannot run it.
  ModelTimer(const GroupedModel& model, std::vector<GivenTensor> inputs, Context& context);

  [[nodiscard]] const GroupedModel& model() const { return model_; }
  [[nodiscard]] const Build& untuned() const { return untuned_; }
  [[nodiscard]] double untuned_ms() const { return untuned_ms_; }

  /// What the stages that time candidates in their places have decided so far, and its profile.
  [[nodiscard]] const Build& base() const { return base_; }
  [[nodiscard]] const Measurement& base_profile() const { return base_profile_; }
  /// As it would have been when the untuned model was timed.
  [[nodiscard]] double base_ms() const { return base_ms_; }
  /// The build took turns with the base.
  void improve_base(Build build, const Measurement& profile, const Measurement& of_base);

  [[nodiscard]] Build build(Decisions decisions) const;
  [[nodiscard]] double compile_seconds() const { return compile_seconds_; }
  [[nodiscard]] double load_seconds() const { return load_seconds_; }  ///< To send a module and load it.
  /// About how long it takes to make one more build and profile it.
  [[nodiscard]] double seconds_for_profile() const;

  struct Race {
    double seconds = 0;
    bool profiles = false;
    bool checks = false;  ///< Whether each build must give the first one's outputs.
  };
  /// A measurement for `first`, and then one for each of the others.
  std::vector<Measurement> race(const Build& first, std::span<const Build> others, const Race& options) const;
  [[nodiscard]] Experiment experiment(std::vector<CandidateModule> candidates, Image reference) const;

 private:
  const GroupedModel& model_;
  Context& context_;
  std::vector<HostTensor> inputs_;
  Build untuned_;
  Build base_;
  Measurement base_profile_;
  double untuned_ms_ = 0;
  double base_ms_ = 0;
  double compile_seconds_ = 0;
  double load_seconds_ = 0;
};

}  // namespace kiln::autotune
