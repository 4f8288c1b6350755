// Tunes what cannot be timed alone, because its data or its neighbours decide its speed.
//
// A round gives every task its next candidate, compiles the whole model once, and profiles it in turns with the base.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "autotune/kernel_tuner.h"
#include "autotune/model_timer.h"

namespace kiln::autotune {

/// The steps that are tuned as one, wherever in the model they are repeated.
struct Part {
  std::shared_ptr<TunedTask> task;
  std::vector<Tensor> results;     ///< All the values that its kernels may write.
  std::vector<std::string> nodes;  ///< The model's names for its uses.
  size_t uses = 0;
};

/// Decides which layers are chained and which epilogues are fused. What is faster joins the timer's base.
void tune_sections(ModelTimer& timer, KernelTuner& tuner, Context& context, double deadline);

/// The same for the knobs of the base's `Layers::others`. Returns those that were searched.
std::vector<Part> tune_other_layers(const std::vector<Layer>& layers, ModelTimer& timer, KernelTuner& tuner,
                                    Context& context, double deadline);

}  // namespace kiln::autotune
