#include "autotune/kernel_tuner.h"

#include <iterator>

namespace kiln::autotune {
namespace {

/// Larger batches share more compiling, and smaller ones learn sooner.
constexpr size_t batch_trials = 12;
constexpr size_t first_batch_trials = 6;
constexpr size_t batch_trials_for_runner = 4;
/// Of the whole budget, so that every kernel that matters gets a turn on a slow device.
constexpr double largest_batch_share = 0.03;
constexpr double training_share = 0.06;
constexpr double least_useful_gain = 0.01;
/// Of the whole budget. A search that has settled goes on for this long, so that a larger budget can overrule it.
constexpr double least_search_share = 0.2;

double gain_of(const KernelUse& use) {
  const TunedKernel& kernel = *use.kernel;
  return kernel.baseline() ? use.count() * (kernel.baseline()->ms - kernel.best()->ms) : 0;
}

}  // namespace

double share_left_to_gain(const KernelUses& uses) {
  double ms = 0;
  double gain = 0;
  for (const KernelUse& use : uses) {
    const TunedKernel& kernel = *use.kernel;
    if (kernel.baseline()) ms += use.count() * kernel.best()->ms;
    if (!kernel.is_finished()) gain += use.count() * gain_from_doubling(kernel.trials());
  }
  return ms > 0 ? gain / ms : 0;
}

double gain_of(const KernelUses& uses) {
  double gain = 0;
  for (const KernelUse& use : uses) gain += gain_of(use);
  return gain;
}

KernelTuner::KernelTuner(Context& context, uint64_t network_bytes, std::vector<Record> lessons)
    : context_(context), network_bytes_(network_bytes), lessons_(std::move(lessons)) {}

TunedKernel& KernelTuner::kernel_for(const Layer& layer) {
  std::unique_ptr<TunedKernel>& kernel = kernels_[layer.key()];
  if (!kernel) kernel = std::make_unique<TunedKernel>(layer, make_task(layer), network_bytes_, context_);
  return *kernel;
}

KernelUses KernelTuner::uses_of(const std::vector<Layer>& layers) {
  KernelUses uses;
  for (const Layer& layer : layers) {
    TunedKernel* kernel = &kernel_for(layer);
    auto use = std::ranges::find(uses, kernel, &KernelUse::kernel);
    if (use == uses.end()) use = uses.insert(use, {kernel});
    use->results.push_back(layer.result());
    if (!layer.origins().empty()) use->nodes.push_back(layer.origins().front().name);
  }
  std::ranges::stable_sort(uses, std::greater(), [](const KernelUse& use) {
    return use.count() * static_cast<double>(use.kernel->layer().flops());
  });
  return uses;
}

SearchEnd KernelTuner::search(const KernelUses& uses, double deadline, const std::function<double()>& reserve) {
  const auto end = [&] { return deadline - (reserve ? reserve() : 0); };
  const auto promise = [&](const KernelUse& use) {
    const TunedKernel& kernel = *use.kernel;
    if (kernel.is_finished()) return 0.0;
    const double seconds = kernel.trials().size() > 1 ? kernel.seconds_for_trial().value_or(0) : 0;
    return use.count() * expected_gain(kernel.trials()) / (seconds + seconds_for_trial());
  };
  for (const KernelUse& use : uses) {
    if (!use.kernel->baseline()) search(*use.kernel, 1, end());
  }
  while (!uses.empty() && context_.budget.until(end()) > 0) {
    const KernelUse& next = *std::ranges::max_element(uses, {}, promise);
    if (promise(next) <= 0) return SearchEnd::exhausted;
    const bool may_stop = context_.budget.spent() > least_search_share * context_.budget.seconds();
    if (may_stop && share_left_to_gain(uses) < least_useful_gain) return SearchEnd::settled;
    const size_t batch = std::clamp(next.kernel->trials().size() - 1, first_batch_trials, batch_trials);
    search(*next.kernel, std::max(batch, batch_trials_for_runner * context_.pool.size()), end());
  }
  return SearchEnd::deadline;
}

void KernelTuner::search(TunedKernel& kernel, size_t count, double deadline) {
  if (kernel.is_finished() || context_.budget.until(deadline) <= 0) return;
  const runtime::Stopwatch stopwatch;
  if (count > 1) learn();
  const double seconds = std::min(context_.budget.until(deadline), largest_batch_share * context_.budget.seconds());
  const double affordable = seconds / seconds_for_trial();
  const size_t earlier = kernel.history().size();
  kernel.search(static_cast<size_t>(std::clamp(affordable, 1.0, static_cast<double>(count))), model_, improvements_,
                deadline);
  search_seconds_ += stopwatch.seconds();
  trials_ += kernel.history().size() - earlier;
}

void KernelTuner::time_finalists(KernelUses uses, double deadline) {
  std::ranges::stable_sort(uses, std::greater(), [](const KernelUse& use) { return gain_of(use); });
  for (const KernelUse& use : uses) {
    if (gain_of(use) <= 0 || context_.budget.until(deadline) <= 0) return;
    context_.show("timing finalists");
    use.kernel->time_finalists();
  }
}

void KernelTuner::learn() {
  if (context_.budget.spent() < next_training_) return;
  const runtime::Stopwatch stopwatch;
  // What is fast for one kind of device says little about another.
  std::vector<Record> records;
  for (const auto* source : {&lessons_, &context_.log.records}) {
    std::ranges::copy_if(*source, std::back_inserter(records),
                         [&](const Record& record) { return record.target == context_.target.name; });
  }
  model_.train(rankings_of(records));
  improvements_ = improvements_in(records);
  next_training_ = context_.budget.spent() + stopwatch.seconds() / training_share;
}

std::optional<Proposal> KernelTuner::propose(TunedTask& task) {
  learn();
  const std::vector<Proposal> proposals = task.propose(1, model_, improvements_);
  return proposals.empty() ? std::nullopt : std::optional(proposals.front());
}

size_t KernelTuner::outdated_records() const {
  size_t count = 0;
  for (const auto& [key, kernel] : kernels_) count += kernel->outdated_records();
  return count;
}

double KernelTuner::seconds_for_trial() const {
  const double guess = context_.target.gpu ? 1 : 0.2;
  return (search_seconds_ + guess) / static_cast<double>(trials_ + 1);
}

}  // namespace kiln::autotune
