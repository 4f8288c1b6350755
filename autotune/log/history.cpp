#include "autotune/log/history.h"

#include <fmt/format.h>

#include <numeric>
#include <tuple>

#include "autotune/log/log.h"
#include "autotune/search/cheapest_layouts.h"
#include "driver/digest.h"

namespace kiln::autotune {
namespace {

/// The groups that have a layout to choose. Logs number only these, so that other kernels do not shift the numbers.
std::vector<size_t> groups_with_layouts(const GroupedModel& model) {
  std::set<size_t> groups;
  for (const LayoutChoice& variant : layout_variants(free_values(model.blocks[main_block(model)])))
    groups.insert(variant.group);
  return {groups.begin(), groups.end()};
}

int64_t position_of(size_t group, const std::vector<size_t>& groups) {
  return std::ranges::find(groups, group) - groups.begin();
}

std::vector<LayoutChoice> layouts_of(const Record& verdict, const std::vector<size_t>& groups) {
  std::vector<LayoutChoice> layouts;
  for (const auto& [layer, reads, writes] : verdict.layouts) {
    if (0 <= layer && layer < std::ssize(groups)) layouts.push_back({groups[layer], reads != 0, writes != 0});
  }
  return layouts;
}

/// The records that one digest of version 1 has, and the evidence that they are a task's, the strongest first.
struct OldKernel {
  std::vector<Record> records;
  std::tuple<bool, bool, bool> fit;  ///< The same loops as today, the default algorithm, and a feasible choice.
};

/// Several kernels may have the task's description. Of those that fit best, this is the latest.
OldKernel old_kernel_of(const Task& task, std::span<const Record> records) {
  std::map<std::string, std::vector<Record>> kernels;
  for (const Record& record : records) {
    if (record.version == 1 && may_be_of(record, task)) kernels[record.key.kernel].push_back(record);
  }
  OldKernel best;
  for (auto& [digest, own] : kernels) {
    const auto is_offered = [&](const Record& each) {
      return task.space.nearest(each.choice).implementation == each.choice.implementation;
    };
    const bool has_default = std::ranges::any_of(own, [&](const Record& each) {
      return each.choice.implementation == task.space.default_choice().implementation;
    });
    // A search tries every algorithm, the default first, so one that differs there had other options.
    const bool is_whole_search = std::ranges::count(own, Record::Kind::trial, &Record::kind) > 1;
    if (!std::ranges::all_of(own, is_offered) || (is_whole_search && !has_default)) continue;
    const OrRefusal<Point> examined = task.examine_logged(own.front().choice);
    const auto* point = std::get_if<Point>(&examined);
    const std::tuple fit(point != nullptr && point->loops == own.front().loops, has_default, point != nullptr);
    if (best.records.empty() || std::pair(fit, own.back().time) > std::pair(best.fit, best.records.back().time))
      best = {std::move(own), fit};
  }
  return best;
}

/// A verdict of version 1 is the model's if it has a choice for each layer's best fit, and for no other description.
std::optional<Decisions> migrate_verdict(const Record& verdict, const GroupedModel& model, const Target& target,
                                         std::span<const Record> records) {
  std::vector<Record> judged;
  std::ranges::copy_if(records, std::back_inserter(judged),
                       [&](const Record& each) { return verdict.choices.contains(each.key.kernel); });
  Decisions decisions{grouping_of_version_1(model, target, records)};
  const GroupedModel regrouped = rearranged(model, decisions, target);
  std::vector<size_t> all_groups(
      regrouped.blocks[main_block(regrouped)].groups.size());  // Its layouts count all groups.
  std::iota(all_groups.begin(), all_groups.end(), 0);
  decisions.layouts = layouts_of(verdict, all_groups);
  std::set<std::string> descriptions;
  for (const Layer& layer : layers_of(rearranged(model, decisions, target), target).fixed) {
    const Task task = make_task(layer);
    const auto [own, fit] = old_kernel_of(task, judged);
    if (own.empty() || fit < old_kernel_of(task, records).fit) return std::nullopt;
    decisions.choices[task.key] = verdict.choices.at(own.front().key.kernel);
    descriptions.insert(task.description);
  }
  const auto is_in_model = [&](const Record& record) { return descriptions.contains(record.description); };
  return std::ranges::all_of(judged, is_in_model) ? std::optional(decisions) : std::nullopt;
}

/// With an implementation, since a chain may have the description of its first layer.
using Descriptions = std::set<std::pair<std::string, std::string>>;

/// The first choice, counting changes from the default in binary, whose layers all have one of the descriptions.
std::optional<KnobValues> knobs_giving(const Descriptions& descriptions, const Section& section,
                                       const GroupedGraph& block, const Target& target) {
  constexpr size_t most_knobs = 8;
  const std::vector<Knob> knobs = section.knobs();
  const auto is_described = [&](const Group& group) {
    const Layer layer(block.graph, block.storage, group, target);
    const auto candidates = layer.candidates();
    return candidates.empty() || std::ranges::any_of(candidates, [&](const auto& candidate) {
             return descriptions.contains({layer.description(), std::string(candidate.first)});
           });
  };
  for (size_t changes = 0; changes < size_t{1} << std::min(knobs.size(), most_knobs); ++changes) {
    KnobValues values;
    for (size_t i = 0; i < std::min(knobs.size(), most_knobs); ++i) {
      if ((changes >> i & 1) != 0) values[knobs[i].name] = 1 - knobs[i].default_value;
    }
    const OrRefusal<std::vector<Group>> made = groups_with(values, section, block, target);
    const auto* groups = std::get_if<std::vector<Group>>(&made);
    if (groups != nullptr && !values.contains(epilogues_knob) && std::ranges::all_of(*groups, is_described))
      return values;
  }
  return std::nullopt;
}

}  // namespace

Choices grouping_of_version_1(const GroupedModel& model, const Target& target, std::span<const Record> records) {
  Descriptions descriptions;
  for (const Record& record : records) {
    if (record.version == 1 && record.target == target.name)
      descriptions.emplace(record.description, record.choice.implementation);
  }
  Choices grouping;
  if (descriptions.empty()) return grouping;
  for (const GroupedGraph& block : model.blocks) {
    for (const Section& section : find_sections(block, target)) {
      const std::optional<KnobValues> knobs = knobs_giving(descriptions, section, block, target);
      if (knobs && !knobs->empty()) grouping[section.key] = {section_implementation, *knobs};
    }
  }
  return grouping;
}

bool may_be_of(const Record& record, const Task& task) {
  if (record.kind == Record::Kind::verdict) return false;
  if (record.version > 1) return record.key.kernel == task.key;
  return record.description == task.description && record.target == task.target.name;
}

std::vector<Record> records_of(const Task& task, std::span<const Record> records) {
  std::vector<Record> own = old_kernel_of(task, records).records;
  for (Record& record : own) record.key.kernel = task.key;
  std::ranges::copy_if(records, std::back_inserter(own),
                       [&](const Record& each) { return each.version > 1 && may_be_of(each, task); });
  return own;
}

OrRefusal<Point> validate_choice(const Choice& choice, const Task& task, std::span<const Record> records) {
  // The default is what a kernel would fall back on anyway.
  const bool is_default = choice == task.space.default_choice();
  for (const Record& record : records) {
    if (!is_default && record.choice == choice && !has_time(record.outcome) && was_run(record.outcome))
      return Refusal{fmt::format("its schedule was once logged as '{}'", name_of(record.outcome))};
  }
  return task.examine_logged(choice);
}

std::string model_key(const GroupedModel& model, const Target& target) {
  std::string text;
  // The others change more often from one version to the next, so they count only if there is nothing else.
  const auto [fixed, others] = layers_of(model, target);
  for (const Layer& layer : fixed.empty() ? others : fixed) text += layer.key() + "\n";
  const std::vector<size_t> groups = groups_with_layouts(model);
  for (const FreeValue& free : free_values(model.blocks[main_block(model)])) {
    text += fmt::format("\n{} writes {} for", position_of(free.writer, groups), free.other.block);
    for (const auto& [group, is_main] : free.readers)
      text += fmt::format(" {}{}", position_of(group, groups), is_main ? "" : " beside");
  }
  return digest_of(text);
}

std::optional<LoggedVerdict> latest_verdict(const GroupedModel& model, const Target& target,
                                            std::span<const Record> records) {
  std::vector<Record> verdicts;
  std::ranges::copy_if(records, std::back_inserter(verdicts),
                       [](const Record& each) { return each.kind == Record::Kind::verdict; });
  if (verdicts.empty()) return std::nullopt;
  const std::string key = model_key(model, target);
  std::optional<LoggedVerdict> migrated;
  for (const auto& [subject, verdict] : best_records(verdicts)) {
    if (subject.kernel == key) {
      const std::vector<size_t> groups = groups_with_layouts(rearranged(model, {verdict->grouping}, target));
      return LoggedVerdict{{verdict->grouping, layouts_of(*verdict, groups), verdict->choices}, verdict->time};
    }
    if (verdict->version > 1 || verdict->target != target.name || (migrated && migrated->time > verdict->time))
      continue;
    if (auto decisions = migrate_verdict(*verdict, model, target, records))
      migrated = {*std::move(decisions), verdict->time};
  }
  return migrated;
}

void write_decisions(const Decisions& decisions, const GroupedModel& model, const Target& target, Record& verdict) {
  verdict.choices = decisions.choices;
  verdict.grouping = decisions.grouping;
  const std::vector<size_t> groups = groups_with_layouts(rearranged(model, {decisions.grouping}, target));
  for (const auto& [group, reads, writes] : decisions.layouts)
    verdict.layouts.push_back({position_of(group, groups), reads ? 1 : 0, writes ? 1 : 0});
}

}  // namespace kiln::autotune
