#include "graph/decisions.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <set>

#include "graph/passes/insert_transfers.h"
#include "graph/sections.h"

namespace kiln {
namespace {

std::string knob_for(size_t group) { return fmt::format("cpu.{}", group); }

/// The placer is told that each group is faster where the choice has it, so any choice keeps a join with its parts.
void place_again(GroupedGraph& block, const Choice& choice) {
  GroupedGraph placed = *block.unplaced;
  PlacementCosts wishes;
  for (size_t group = 0; group < placed.groups.size(); ++group)
    wishes.seconds_saved.push_back(choice.knobs.contains(knob_for(group)) ? -1 : 1);
  place(placed.graph, placed.groups, wishes);
  insert_transfers(placed.graph, placed.storage.layouts, placed.groups);
  placed.unplaced = block.unplaced;
  block = std::move(placed);
}

/// Returns whether every choice was used.
bool regroup(GroupedModel& model, const Choices& grouping, const Target& target) {
  if (grouping.empty()) return true;
  std::set<std::string> used;
  for (size_t index = 0; index < model.blocks.size(); ++index) {
    GroupedGraph& block = model.blocks[index];
    if (const auto choice = block.unplaced ? grouping.find(placement_key(model, index, target)) : grouping.end();
        choice != grouping.end()) {
      place_again(block, choice->second);
      used.insert(choice->first);
    }
    for (std::string& key : regroup_sections(block, grouping, target)) used.insert(std::move(key));
  }
  return used.size() == grouping.size();
}

}  // namespace

size_t main_block(const GroupedModel& model) {
  const auto primitives = [](const GroupedGraph& block) {
    return std::ranges::count_if(block.groups,
                                 [&](const Group& group) { return primitive_of(block.graph, group) != nullptr; });
  };
  return std::ranges::max_element(model.blocks, {}, primitives) - model.blocks.begin();
}

std::string placement_key(const GroupedModel& model, size_t block, const Target& target) {
  return fmt::format("{} | placement of block {} with {} groups", target.name, block,
                     model.blocks[block].unplaced->groups.size());
}

Choice cheapest_placement(const GroupedGraph& block, const PlacementCosts& costs) {
  std::vector<Group> groups = block.unplaced->groups;
  place(block.unplaced->graph, groups, costs);
  Choice choice{"placement"};
  for (size_t group = 0; group < groups.size(); ++group) {
    if (groups[group].fallback == Fallback::faster_on_cpu) choice.knobs[knob_for(group)] = 1;
  }
  return choice;
}

bool suits(const Choices& grouping, GroupedModel model, const Target& target) {
  return regroup(model, grouping, target);
}

GroupedModel rearranged(GroupedModel model, const Decisions& decisions, const Target& target) {
  regroup(model, decisions.grouping, target);
  change_layouts(model.blocks[main_block(model)], decisions.layouts);
  return model;
}

Layers layers_of(const GroupedModel& model, const Target& target) {
  Layers all;
  for (const GroupedGraph& block : model.blocks) {
    Layers layers = layers_of(block, target);
    std::ranges::move(layers.fixed, std::back_inserter(all.fixed));
    std::ranges::move(layers.others, std::back_inserter(all.others));
  }
  return all;
}

void apply_decisions(const Decisions& decisions, GroupedModel& model, const Target& target) {
  if (decisions == Decisions()) return;
  model = rearranged(std::move(model), decisions, target);
  for (GroupedGraph& block : model.blocks) {
    std::unordered_map<Tensor, std::optional<Choice>> schedules;
    const auto [fixed, others] = layers_of(block, target);
    for (const std::vector<Layer>* layers : {&fixed, &others}) {
      for (const Layer& layer : *layers) {
        const auto choice = decisions.choices.find(layer.key());
        if (choice != decisions.choices.end()) schedules[layer.result()] = choice->second;
      }
    }
    for (Group& group : block.groups) group.tuned = schedules[block.graph.nodes[group.root()].value];
  }
}

}  // namespace kiln
