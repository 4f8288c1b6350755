#include "autotune/log/match_log.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <iterator>

#include "autotune/log/history.h"
#include "autotune/log/log.h"
#include "autotune/search/task.h"
#include "autotune/worker/machine.h"
#include "support/text.h"

namespace kiln::autotune {
namespace {

std::string quoted(const std::set<std::string>& names) { return fmt::format("'{}'", fmt::join(names, "', '")); }

/// The core of the board that a target names; empty if it names none.
std::string board_core(const Target& target) { return target.is_host ? "" : target.named_core(); }

bool is_for_another_core(const Record& record, const Target& target) {
  return !record.core.empty() && !board_core(target).empty() && record.core != board_core(target);
}

/// Only the host's target says which machine a module is for. Any other takes the log's word, unless that names another
/// core.
std::string choose_device(const LogOptions& options, const std::vector<Record>& records, const Target& target) {
  if (options.device.empty() && !target.gpu && target.is_host) return describe_machine(abi::Device::cpu, "").device();
  std::set<std::string> all;
  std::set<std::string> matching;
  for (const Record& record : records) {
    const std::string& device = record.key.device;
    if (record.target != target.name || (options.device.empty() && is_for_another_core(record, target))) continue;
    if (device == options.device) return device;
    all.insert(device);
    if (device.find(options.device) != std::string::npos) matching.insert(device);
  }
  if (matching.size() == 1) return *matching.begin();
  if (all.empty()) return options.device;
  throw InputError(fmt::format("{} has records for {} from {}", options.path.string(), target.name, quoted(all)),
                   "name exactly one of them, or a part of its name, with --log-device");
}

/// What a log has for a model's kernels, under one set of layouts.
struct Match {
  Decisions decisions;
  size_t kernels = 0;
  size_t improved = 0;       ///< Kernels whose schedule is not the default.
  size_t newer_records = 0;  ///< Than the verdict, which is used in their place.
  size_t changed_loops = 0;  ///< Kernels whose code is no longer the one that was timed.
  bool is_verdict_stale = false;
  bool has_doubtful_core = false;
  std::map<std::string, std::vector<std::string>> remarks;  ///< With the kernels that each is about.
};

class Matcher {
 public:
  Matcher(const LogOptions& options, const Target& target)
      : options_(options),
        target_(target),
        log_(read_log(options.path)),
        device_(choose_device(options, log_.records, target)) {
    std::ranges::copy_if(log_.records, std::back_inserter(own_), [&](const Record& each) {
      return each.key.device == device_ && each.key.threads == target.threads() && counts(each);
    });
  }

  [[nodiscard]] LogMatch run(const GroupedModel& model) const {
    const std::optional<LoggedVerdict> latest = latest_verdict(model, target_, own_);
    const Choices old_grouping = grouping_of_version_1(model, target_, own_);
    LoggedVerdict verdict = latest.value_or(LoggedVerdict{{old_grouping}});
    Match match = match_kernels(verdict, model);
    if (match.is_verdict_stale && (!verdict.decisions.layouts.empty() || verdict.decisions.grouping != old_grouping)) {
      // They won together with the schedules, and may be slower than the defaults without them.
      verdict.decisions.grouping = old_grouping;
      verdict.decisions.layouts.clear();
      match = match_kernels(verdict, model);
      match.is_verdict_stale = true;
    }
    std::vector<std::string> notes = explain(match, latest.has_value());
    if (options_.is_required && match.decisions.choices.size() < match.kernels) {
      throw InputError(fmt::format("--require-tuned: {}", fmt::join(notes, "\n  ")),
                       "run `kiln tune` with this log and the same options, or leave out --require-tuned");
    }
    return {std::move(match.decisions), std::move(notes)};
  }

 private:
  /// The user may insist on a device.
  [[nodiscard]] bool counts(const Record& record) const {
    return !options_.device.empty() || !is_for_another_core(record, target_);
  }

  [[nodiscard]] Match match_kernels(const LoggedVerdict& verdict, const GroupedModel& model) const {
    Match match{.decisions = {verdict.decisions.grouping, verdict.decisions.layouts}};
    match.is_verdict_stale = !suits(match.decisions.grouping, model, target_);
    const Layers layers = layers_of(rearranged(model, match.decisions, target_), target_);
    std::set<std::string> keys;
    for (const Layer& layer : layers.fixed) {
      if (keys.insert(layer.key()).second) choose(make_task(layer), verdict, match);
    }
    // These were timed in one model and on its data, so only its verdict speaks for them.
    for (const Layer& layer : layers.others) {
      if (verdict.decisions.choices.contains(layer.key()) && keys.insert(layer.key()).second)
        choose(make_task(layer), verdict, match);
    }
    if (keys.empty() && verdict.time == 0) miss_other_layers(layers.others, keys, match);
    match.kernels = keys.size();
    return match;
  }

  /// For a model that has nothing else to tune, as one with open dimensions may not.
  void miss_other_layers(const std::vector<Layer>& layers, std::set<std::string>& keys, Match& match) const {
    for (const Layer& layer : layers) {
      const Task task = make_task(layer);
      if (task.space.size() <= 1 || !keys.insert(task.key).second) continue;
      const bool has_trials = !records_of(task, own_).empty();
      match.remarks["not tuned: " + (has_trials ? "the log has no verdict for this model" : why_absent(task))]
          .push_back(task.description);
    }
  }

  void choose(const Task& task, const LoggedVerdict& verdict, Match& match) const {
    std::vector<Record> records = records_of(task, own_);
    const bool is_judged = verdict.decisions.choices.contains(task.key);
    if (is_judged)
      match.newer_records +=
          std::ranges::count_if(records, [&](const Record& each) { return each.time > verdict.time; });
    const bool has_records = !records.empty();
    const auto best = [&]() -> std::optional<Choice> {
      const auto found = best_records(records);
      return found.empty() ? std::nullopt : std::optional(found.begin()->second->choice);
    };
    std::string staleness;
    std::optional<Choice> choice = is_judged ? verdict.decisions.choices.at(task.key) : best();
    for (; choice; choice = best()) {
      const OrRefusal<Point> valid = validate_choice(*choice, task, records);
      if (const auto* point = std::get_if<Point>(&valid)) {
        match.decisions.choices[task.key] = point->choice;
        if (point->choice != task.space.default_choice()) ++match.improved;
        const bool was_timed = std::ranges::count(records, *choice, &Record::choice) > 0;
        if (was_timed && std::ranges::count(records, point->loops, &Record::loops) == 0) ++match.changed_loops;
        match.has_doubtful_core |=
            std::ranges::count(records, board_core(target_), &Record::core) < std::ssize(records);
        break;
      }
      if (staleness.empty()) staleness = std::get<Refusal>(valid).reason;
      std::erase_if(records, [&](const Record& record) { return record.choice == *choice; });
    }

    if (!staleness.empty()) {
      match.is_verdict_stale |= is_judged;
      const char* const fate = choice ? "the best record is stale, so the next was used" : "not tuned, stale";
      match.remarks[fmt::format("{}: {}", fate, staleness)].push_back(task.description);
    } else if (!choice) {
      match.remarks["not tuned: " + (has_records ? "every trial failed" : why_absent(task))].push_back(
          task.description);
    }
  }

  [[nodiscard]] std::string why_absent(const Task& task) const {
    const char* const other_options =
        "the records of its shape are for another --precision, --no-winograd, layout or epilogue";
    std::set<std::string> devices;
    std::set<int> threads;
    std::set<std::string> targets;
    std::set<std::string> cores;
    for (const Record& record : log_.records) {
      if (may_be_of(record, task) && !counts(record)) {
        cores.insert(record.core);
      } else if (may_be_of(record, task)) {
        devices.insert(record.key.device);
        if (record.key.device == device_) threads.insert(record.key.threads);
      } else if (record.description == task.description) {
        targets.insert(record.target);
      }
    }
    if (threads.contains(static_cast<int>(target_.threads()))) return other_options;
    if (!threads.empty()) return fmt::format("the records are for --threads {}", fmt::join(threads, " or "));
    if (!devices.empty()) return fmt::format("the records are from {} (see --log-device)", quoted(devices));
    if (!cores.empty()) {
      return fmt::format(
          "the records are for a board with {} cores, and this one has {} (--log-device uses them anyway)",
          fmt::join(cores, " or "), board_core(target_));
    }
    if (targets.contains(target_.name)) return other_options;
    if (!targets.empty()) return fmt::format("the records are for --target {}", fmt::join(targets, " or "));
    return "there is no record";
  }

  [[nodiscard]] std::vector<std::string> explain(const Match& match, bool has_verdict) const {
    const Decisions& decisions = match.decisions;
    std::vector<std::string> notes = {
        fmt::format("{}: {} of {} kernels were searched for {} with {} thread(s); {} change schedule",
                    options_.path.string(), decisions.choices.size(), match.kernels,
                    device_.empty() ? target_.name : quoted({device_}), target_.threads(), match.improved)};
    if (!decisions.grouping.empty())
      notes.front() += fmt::format(", {} part(s) of the graph are regrouped", decisions.grouping.size());
    if (!decisions.layouts.empty())
      notes.front() += fmt::format(", and {} layers change layout", decisions.layouts.size());
    for (const auto& [remark, names] : match.remarks) {
      const std::string others = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
      notes.push_back(fmt::format("({}){}: {}", names.front(), others, remark));
    }
    if (match.changed_loops > 0)
      notes.push_back(fmt::format(
          "{} kernel(s) have changed since they were timed; their schedules apply, and `kiln tune` times them again",
          match.changed_loops));
    if (!board_core(target_).empty() && match.has_doubtful_core) {
      notes.push_back(
          fmt::format("the records do not say that they are for this board's {} cores; if they are not, tune again",
                      board_core(target_)));
    }
    if (match.is_verdict_stale)
      notes.emplace_back("the verdict is stale, so the grouping and the layouts are the defaults; tune again");
    if (match.newer_records > 0) {
      notes.push_back(
          fmt::format("{} record(s) are newer than the verdict, and wait for a `kiln tune` that runs to its end",
                      match.newer_records));
    }
    if (!has_verdict && !decisions.choices.empty())
      notes.emplace_back(
          "these schedules were not timed in the whole model; a `kiln tune` that runs to its end does so");
    if (const auto torn = note_on_torn_lines(log_, options_.path)) notes.push_back(*torn);
    for (std::string& note : notes) note = printable(note);
    return notes;
  }

  const LogOptions& options_;
  const Target& target_;
  Log log_;
  std::string device_;
  std::vector<Record> own_;  ///< Those of that device and the target's thread count.
};

}  // namespace

LogMatch match_log(const LogOptions& options, const GroupedModel& model, const Target& target) {
  return Matcher(options, target).run(model);
}

Compilation compile_with_log(GroupedModel model, const CompileOptions& options, const LogOptions& log) {
  const LogMatch match = log.path.empty() ? LogMatch() : match_log(log, model, options.target);
  Compilation compilation = compile(std::move(model), options, match.decisions);
  compilation.notes.insert(compilation.notes.end(), match.notes.begin(), match.notes.end());
  return compilation;
}

}  // namespace kiln::autotune
