#include "autotune/tune_in_place.h"

#include <map>

#include "autotune/trial/comparable_part.h"

namespace kiln::autotune {
namespace {

/// Of the model's time. A part with less is left alone, and rounds that gain less count as idle.
constexpr double least_share = 0.003;
constexpr int most_idle_rounds = 5;
/// A part's own time must fall this far, in a second profile, since its neighbours may pay for some of that.
constexpr double largest_kept_ratio = 0.985;
constexpr double round_seconds = 0.25;
constexpr double final_seconds = 1;

class InPlaceSearch {
 public:
  /// `field` is where the parts' choices go.
  InPlaceSearch(ModelTimer& timer, KernelTuner& tuner, Context& context, Choices Decisions::* field, bool checks,
                double deadline)
      : timer_(timer), tuner_(tuner), context_(context), field_(field), checks_(checks), deadline_(deadline) {}

  void add(const std::string& key, std::span<const Tensor> results, const std::vector<Origin>& origins,
           const std::function<Task()>& make) {
    Candidate& found = found_.try_emplace(key, Candidate{make}).first->second;
    found.part.results.insert(found.part.results.end(), results.begin(), results.end());
    if (!origins.empty()) found.part.nodes.push_back(origins.front().name);
    ++found.part.uses;
  }

  std::vector<Part> run() && {
    if (!has_time()) return {};
    start_parts();
    double gain = 0;
    for (int idle = 0; idle < most_idle_rounds && has_time(); ++idle) {
      const std::vector<Attempt> attempts = propose();
      if (attempts.empty()) break;
      measure(attempts);
      if (gain_so_far() > gain + least_share * timer_.base_profile().median_ms) {
        gain = gain_so_far();
        idle = -1;
      }
    }
    if (!Budget::is_interrupted()) keep_what_helps();
    return std::move(parts_);
  }

 private:
  struct Candidate {
    std::function<Task()> make;
    Part part;
  };
  struct Attempt {
    const Part* part;
    Proposal proposal;
  };
  struct Profiled {
    Build build;
    Measurement base;
    Measurement own;
  };

  /// For a round, and then for the two builds that `keep_what_helps` may make.
  [[nodiscard]] bool has_time() const {
    return context_.budget.until(deadline_) > 3 * timer_.seconds_for_profile() + final_seconds;
  }

  void start_parts() {
    for (auto& [key, found] : found_) {
      const double ms = timer_.base().ms_of(found.part.results, timer_.base_profile());
      if (ms < least_share * timer_.base_profile().median_ms) continue;
      Task task = found.make();
      if (task.space.size() <= 1) continue;
      Part& part = parts_.emplace_back(std::move(found.part));
      part.task = std::make_shared<TunedTask>(std::move(task), context_);
      if (!part.task->baseline())
        part.task->record(tuner_.propose(*part.task).value(), {.median_ms = ms / static_cast<double>(part.uses)});
    }
  }

  [[nodiscard]] double gain_so_far() const {
    double gain = 0;
    for (const Part& part : parts_)
      gain += static_cast<double>(part.uses) * (part.task->baseline()->ms - part.task->best()->ms);
    return gain;
  }

  std::vector<Attempt> propose() {
    std::vector<Attempt> attempts;
    for (const Part& part : parts_) {
      if (part.task->is_finished()) continue;
      if (std::optional<Proposal> next = tuner_.propose(*part.task)) attempts.push_back({&part, *std::move(next)});
    }
    return attempts;
  }

  Profiled profile(std::span<const Attempt> attempts, double seconds) try {
    Decisions decisions = timer_.base().decisions;
    for (const auto& [part, proposal] : attempts) (decisions.*field_)[part->task->task().key] = proposal.point.choice;
    Build build = timer_.build(std::move(decisions));
    const std::vector<Measurement> both = timer_.race(timer_.base(), {&build, 1}, {seconds, true, checks_});
    return {std::move(build), both[0], both[0].has_time() ? both[1] : Measurement{Outcome::refused, both[0].detail}};
  } catch (const InternalError& error) {
    const std::string message = error.what();
    return {.own = {Outcome::refused, message.substr(0, message.find('\n'))}};
  }

  [[nodiscard]] double ratio_of(const Part& part, const Profiled& profiled) const {
    const double before = timer_.base().ms_of(part.results, profiled.base);
    return before > 0 ? profiled.build.ms_of(part.results, profiled.own) / before : 1;
  }

  /// A failure is traced to its part by halving. That is slow, so the part is searched no further.
  void measure(std::span<const Attempt> attempts) {
    Profiled profiled = profile(attempts, round_seconds);
    if (profiled.own.has_time()) {
      for (const auto& [part, proposal] : attempts)
        part->task->record(proposal, {.median_ms = part->task->baseline()->ms * ratio_of(*part, profiled)});
    } else if (attempts.size() == 1) {
      if (profiled.own.outcome == Outcome::wrong && !has_comparable_outputs(timer_.model()))
        profiled.own = {Outcome::refused, "it changes the model's outputs, as rounding can before a sort or a branch"};
      attempts.front().part->task->record(attempts.front().proposal, profiled.own);
      attempts.front().part->task->give_up();
    } else {
      for (const auto half : {attempts.first(attempts.size() / 2), attempts.subspan(attempts.size() / 2)}) {
        if (has_time()) measure(half);
      }
    }
  }

  void keep_what_helps() {
    std::vector<Attempt> leaders;
    for (const Part& part : parts_) {
      const TunedTask::Best best = *part.task->best();
      if (best.ms < largest_kept_ratio * part.task->baseline()->ms) leaders.push_back({&part, {{best.choice}}});
    }
    if (leaders.empty()) return;
    Profiled profiled = profile(leaders, final_seconds);
    if (!profiled.own.has_time()) return;
    const auto is_idle = [&](const Attempt& each) { return ratio_of(*each.part, profiled) > largest_kept_ratio; };
    if (std::erase_if(leaders, is_idle) > 0 && !leaders.empty()) profiled = profile(leaders, final_seconds);
    if (!leaders.empty() && compare(profiled.own, profiled.base).ratio < 1)
      timer_.improve_base(std::move(profiled.build), profiled.own, profiled.base);
  }

  ModelTimer& timer_;
  KernelTuner& tuner_;
  Context& context_;
  Choices Decisions::* field_;
  bool checks_;
  double deadline_;
  std::map<std::string, Candidate> found_;
  std::vector<Part> parts_;
};

}  // namespace

void tune_sections(ModelTimer& timer, KernelTuner& tuner, Context& context, double deadline) {
  const GroupedModel model = rearranged(timer.model(), timer.base().decisions, context.target);
  // Where the outputs cannot be compared, the verdict checks these layers' results.
  InPlaceSearch search(timer, tuner, context, &Decisions::grouping, has_comparable_outputs(model), deadline);
  for (const GroupedGraph& block : model.blocks) {
    for (const Section& section : find_sections(block, context.target)) {
      std::vector<Tensor> results = {block.graph.nodes[block.groups[section.groups.back()].root()].value};
      for (const Section::Boundary& boundary : section.boundaries)
        results.push_back(block.graph.nodes[boundary.node].value);
      search.add(section.key, results, {}, [&, section] { return make_task(section, block, context.target); });
    }
  }
  std::move(search).run();
}

std::vector<Part> tune_other_layers(const std::vector<Layer>& layers, ModelTimer& timer, KernelTuner& tuner,
                                    Context& context, double deadline) {
  InPlaceSearch search(timer, tuner, context, &Decisions::choices, /*checks=*/true, deadline);
  for (const Layer& layer : layers)
    search.add(layer.key(), {&layer.result(), 1}, layer.origins(), [&] { return make_task(layer); });
  return std::move(search).run();
}

}  // namespace kiln::autotune
