#include "driver/tuning/apply_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <set>

#include "autotune/log.h"
#include "driver/tuning/layer_task.h"
#include "driver/tuning/plan.h"
#include "runner/text.h"
#include "runner/worker/machine.h"

namespace kiln::tuning {
namespace {

using autotune::Choice;
using autotune::Record;

std::string quoted(const std::set<std::string>& names) { return fmt::format("'{}'", fmt::join(names, "', '")); }

/// Only the host's target says which machine a module is for. Any other takes the log's word.
std::string choose_device(const LogOptions& options, const std::vector<Record>& records, const Target& target) {
  if (options.device.empty() && !target.gpu && target.tune_cpu != Target().tune_cpu)
    return runner::describe_machine(abi::Device::cpu, "").device();
  std::set<std::string> all;
  std::set<std::string> matching;
  for (const Record& record : records) {
    const std::string& device = record.key.device;
    if (record.target != target.name) continue;
    if (device == options.device) return device;
    all.insert(device);
    if (device.find(options.device) != std::string::npos) matching.insert(device);
  }
  if (matching.size() == 1) return *matching.begin();
  if (all.empty()) return options.device;
  throw InputError(fmt::format("{} has records for {} from {}", options.path.string(), target.name, quoted(all)),
                   "name exactly one of them, or a part of its name, with --log-device");
}

class Matcher {
 public:
  Matcher(const LogOptions& options, const Target& target)
      : options_(options),
        target_(target),
        log_(autotune::read_log(options.path)),
        device_(choose_device(options, log_.records, target)) {}

  std::vector<std::string> run(FusedModel& fused) && {
    const std::vector<Record> verdicts = own_records(model_key(fused, target_));
    const auto latest = autotune::best_records(verdicts);
    const Plan logged = latest.empty() ? Plan() : plan_of(*latest.begin()->second);

    Plan plan{logged.layouts};
    const Layers layers = layers_with(plan.layouts, fused, target_);
    std::set<std::string> keys;
    for (const Layer& layer : layers.fixed) {
      if (!keys.insert(key_of(layer)).second) continue;
      const autotune::Task task = make_task(layer);
      if (const std::optional<Choice> choice = choose(task, logged)) plan.choices[task.key] = *choice;
    }
    apply_plan(plan, fused, target_);

    std::vector<std::string> notes = explain(plan, keys.size(), layers.varying, !latest.empty());
    if (options_.is_required && plan.choices.size() < keys.size()) {
      throw InputError(fmt::format("--require-tuned: {}", fmt::join(notes, "\n  ")),
                       "run `kiln tune` with this log and the same options, or leave out --require-tuned");
    }
    return notes;
  }

 private:
  [[nodiscard]] std::vector<Record> own_records(const std::string& kernel) const {
    const autotune::Key key{kernel, device_, static_cast<int>(target_.threads)};
    std::vector<Record> records;
    std::ranges::copy_if(log_.records, std::back_inserter(records),
                         [&](const Record& each) { return each.key == key; });
    return records;
  }

  std::optional<Choice> choose(const autotune::Task& task, const Plan& verdict) {
    std::vector<Record> records = own_records(task.key);
    const bool has_records = !records.empty();
    const auto best = [&]() -> std::optional<Choice> {
      const auto found = autotune::best_records(records);
      return found.empty() ? std::nullopt : std::optional(found.begin()->second->choice);
    };
    std::string staleness;
    std::optional<Choice> choice = verdict.choices.contains(task.key) ? verdict.choices.at(task.key) : best();
    for (; choice; choice = best()) {
      const OrRefusal<autotune::Point> point = task.examine_logged(*choice);
      if (!std::holds_alternative<Refusal>(point)) break;
      if (staleness.empty()) staleness = std::get<Refusal>(point).reason;
      std::erase_if(records, [&](const Record& record) { return record.choice == *choice; });
    }

    if (!staleness.empty()) {
      const char* const fate = choice ? "the best record is stale, so the next was used" : "not tuned, stale";
      remarks_[fmt::format("{}: {}", fate, staleness)].push_back(task.description);
    } else if (!choice) {
      remarks_["not tuned: " + (has_records ? "every trial failed" : why_absent(task))].push_back(task.description);
    }
    return choice;
  }

  [[nodiscard]] std::string why_absent(const autotune::Task& task) const {
    std::set<std::string> devices;
    std::set<int> threads;
    std::set<std::string> targets;
    for (const Record& record : log_.records) {
      if (record.key.kernel == task.key) {
        devices.insert(record.key.device);
        if (record.key.device == device_) threads.insert(record.key.threads);
      } else if (record.description == task.description) {
        targets.insert(record.target);
      }
    }
    if (!threads.empty()) return fmt::format("the records are for --threads {}", fmt::join(threads, " or "));
    if (!devices.empty()) return fmt::format("the records are from {} (see --log-device)", quoted(devices));
    if (targets.contains(target_.name)) return "the records of its shape differ in precision, layout or operations";
    if (!targets.empty()) return fmt::format("the records are for --target {}", fmt::join(targets, " or "));
    return "there is no record";
  }

  [[nodiscard]] std::vector<std::string> explain(const Plan& plan, size_t kernels, size_t varying,
                                                 bool has_verdict) const {
    std::vector<std::string> notes = {fmt::format("{}: {} of {} kernels are tuned for {} with {} thread(s)",
                                                  options_.path.string(), plan.choices.size(), kernels,
                                                  device_.empty() ? target_.name : quoted({device_}), target_.threads)};
    if (!plan.layouts.empty()) notes.front() += fmt::format(", and {} layers change layout", plan.layouts.size());
    for (const auto& [remark, names] : remarks_) {
      const std::string others = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
      notes.push_back(fmt::format("({}){}: {}", names.front(), others, remark));
    }
    if (varying > 0) notes.push_back(fmt::format("{} layer(s) with run-time sizes cannot be tuned", varying));
    if (!has_verdict && !plan.choices.empty())
      notes.emplace_back(
          "these schedules were not timed in the whole model; a `kiln tune` that runs to its end does so");
    if (const auto torn = autotune::note_on_torn_lines(log_, options_.path)) notes.push_back(*torn);
    for (std::string& note : notes) note = runner::printable(note);
    return notes;
  }

  const LogOptions& options_;
  const Target& target_;
  autotune::Log log_;
  std::string device_;
  std::map<std::string, std::vector<std::string>> remarks_;  ///< With the kernels that each is about.
};

}  // namespace

std::vector<std::string> apply_log(const LogOptions& options, FusedModel& fused, const Target& target) {
  return Matcher(options, target).run(fused);
}

}  // namespace kiln::tuning
