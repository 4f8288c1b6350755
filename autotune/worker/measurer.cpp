#include "autotune/worker/measurer.h"

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "autotune/worker/loaded_candidate.h"
#include "runtime/error.h"
#include "runtime/gpu_choice.h"
#include "runtime/stopwatch.h"

namespace kiln::autotune {
namespace {

/// More would not improve a median.
constexpr int enough_rounds = 1000;

/// The most of any kernel. An OpenCL device that is a CPU counts its stack, which says nothing of a kernel's speed.
uint64_t most_private_bytes(const runtime::Model& model) {
  if (model.gpu() == nullptr || !model.gpu()->is_gpu) return 0;
  uint64_t most = 0;
  for (size_t step = 0; step < model.plan().steps.size(); ++step) {
    if (model.plan().steps[step].is_gpu_launch()) most = std::max(most, model.gpu_program()->private_bytes(step));
  }
  return most;
}

}  // namespace

std::vector<Measurement> Measurer::measure(const Experiment& experiment, const std::string& device) {
  // Thousands of candidates, each used once, would push the user's own programs out of the binary cache.
  setenv("KILN_CACHE_DIR", "", /*replace=*/1);
  try {
    return measure_in_turns(experiment, device);
  } catch (const runtime::Error& error) {
    if (error.status() == KILN_UNSUPPORTED_MODULE) throw;
    throw Failure{watchdog_.subject(), Outcome::refused, error.summary()};
  }
}

std::vector<Measurement> Measurer::measure_in_turns(const Experiment& experiment, const std::string& device) {
  std::erase_if(models_, [&](const auto& entry) {
    return entry.first != experiment.reference &&
           std::ranges::count(experiment.candidates, entry.first, &CandidateModule::image) == 0;
  });
  consult_reference(experiment, device);
  std::deque<LoadedCandidate> candidates;
  std::vector<Measurement> measurements;
  for (const CandidateModule& candidate : experiment.candidates) {
    const auto index = static_cast<int32_t>(measurements.size());
    watchdog_.blame(index, experiment.timeout_seconds);
    const std::shared_ptr<const runtime::Model> model = load(candidate.image, device);
    if (!experiment.reference && index == 0) buffers_.arrange(model->plan(), experiment.inputs);
    const uint64_t bytes = experiment.refuses_spills && experiment.reference ? most_private_bytes(*model) : 0;
    if (bytes > reference_private_bytes_) {
      measurements.push_back({Outcome::spilled, "a thread needs " + std::to_string(bytes) +
                                                    " bytes beyond its registers, against the default's " +
                                                    std::to_string(reference_private_bytes_)});
      continue;
    }
    measurements.emplace_back();
    candidates.emplace_back(experiment, index, model, buffers_, watchdog_).check(expected_);
  }

  const runtime::Stopwatch stopwatch;
  for (int round = 0; !std::ranges::all_of(candidates, &LoadedCandidate::is_hopeless); ++round) {
    const bool has_time = round < enough_rounds && stopwatch.seconds() < experiment.seconds;
    if (round >= std::max(experiment.rounds, 1) && !has_time) break;
    // Another goes first in each round, so that no place in the order is anyone's own.
    for (size_t turn = 0; turn < candidates.size(); ++turn) candidates[(round + turn) % candidates.size()].take_turn();
  }

  auto next = candidates.begin();
  for (Measurement& measurement : measurements) {
    if (measurement.outcome != Outcome::spilled) measurement = (next++)->finish();
  }
  return measurements;
}

void Measurer::consult_reference(const Experiment& experiment, const std::string& device) {
  if (reference_ && reference_ == experiment.reference && experiment.inputs.empty()) return;
  reference_ = nullptr;
  expected_.clear();
  if (!experiment.reference) return;

  watchdog_.blame(Failure::reference, experiment.timeout_seconds);
  runtime::Session session(load(experiment.reference, device), experiment.threads);
  reference_private_bytes_ = most_private_bytes(session.model());
  buffers_.arrange(session.model().plan(), experiment.inputs);
  buffers_.poison_outputs();
  watchdog_.blame(Failure::reference, experiment.timeout_seconds);
  session.run(buffers_.buffers_for(session));
  expected_ = copy_outputs(session);
  if (experiment.inputs.empty()) reference_ = experiment.reference;
}

/// Unlike `Model::load_from_memory`, takes a module for the CPU even if a GPU is named: a model may have both kinds of
/// kernel.
std::shared_ptr<const runtime::Model> Measurer::load(const Image& image, const std::string& device) {
  const auto choose = [&](const runtime::Plan& plan) {
    return runtime::choose_gpu(runtime::list_gpus(plan.gpu.device), plan, device);
  };
  std::shared_ptr<const runtime::Model>& model = models_[image];
  if (model) return model;
  model = std::make_shared<const runtime::Model>(runtime::read_image(image->data(), image->size()), choose,
                                                 latest_gpu_model_.get());
  if (model->gpu() != nullptr) latest_gpu_model_ = model;
  return model;
}

}  // namespace kiln::autotune
