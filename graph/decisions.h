// All that tuning decides for one model, as plain data.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/grouped_graph.h"
#include "graph/layer.h"
#include "graph/passes/change_layouts.h"
#include "graph/passes/place.h"
#include "ops/implementation.h"

namespace kiln {

using Choices = std::map<std::string, Choice>;

/// They apply in this order, and each is in terms of the model that those before it give.
struct Decisions {
  Choices grouping;                   ///< By the key of a block's placement, or of a section.
  std::vector<LayoutChoice> layouts;  ///< Of the main block.
  Choices choices;                    ///< By the key of a layer. All must be feasible.

  bool operator==(const Decisions&) const = default;
};

/// The one with most groups that compute a primitive. A model without control flow has no other.
size_t main_block(const GroupedModel& model);

/// The key of a block's placement. Its `Choice` has a knob, set to 1, for each group that goes to the CPU.
std::string placement_key(const GroupedModel& model, size_t block, const Target& target);
/// The placement that takes least time, given that of each of `block.unplaced`'s groups and of the copies.
Choice cheapest_placement(const GroupedGraph& block, const PlacementCosts& costs);

/// Whether the model has a use for every choice.
bool suits(const Choices& grouping, GroupedModel model, const Target& target);
/// With the grouping and the layouts, but no schedule.
GroupedModel rearranged(GroupedModel model, const Decisions& decisions, const Target& target);

/// The layers of every block that have a schedule to choose.
Layers layers_of(const GroupedModel& model, const Target& target);

void apply_decisions(const Decisions& decisions, GroupedModel& model, const Target& target);

}  // namespace kiln
