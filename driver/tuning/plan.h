// All that tuning decides for one model.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "autotune/record.h"
#include "graph/fused_model.h"
#include "graph/passes/change_layouts.h"

namespace kiln::tuning {

struct Plan {
  std::vector<LayoutChoice> layouts;                ///< Of the main piece.
  std::map<std::string, autotune::Choice> choices;  ///< By the key of a layer with those layouts. All are feasible.

  bool operator==(const Plan&) const = default;
};

/// The one with most groups that compute a primitive. A model without control flow has no other.
size_t main_piece(const FusedModel& model);

/// A digest of the model's layers and of how they are connected, by which a log knows its verdicts.
std::string model_key(const FusedModel& model, const Target& target);

/// The layers that have a schedule to choose, under some layouts.
Layers layers_with(const std::vector<LayoutChoice>& layouts, FusedModel model, const Target& target);

void apply_plan(const Plan& plan, FusedModel& model, const Target& target);

/// The choices are as the log has them, and may be stale.
Plan plan_of(const autotune::Record& verdict);
void write_plan(const Plan& plan, autotune::Record& verdict);

}  // namespace kiln::tuning
