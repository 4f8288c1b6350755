#include "driver/tuning/plan.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <unordered_map>

#include "driver/tuning/layer_task.h"

namespace kiln::tuning {

size_t main_piece(const FusedModel& model) {
  const auto primitives = [](const FusedGraph& piece) {
    return std::ranges::count_if(piece.groups,
                                 [&](const Group& group) { return primitive_of(piece.graph, group) != nullptr; });
  };
  return std::ranges::max_element(model.pieces, {}, primitives) - model.pieces.begin();
}

std::string model_key(const FusedModel& model, const Target& target) {
  std::string text;
  for (const Layer& layer : layers_with({}, model, target).fixed) text += key_of(layer);
  for (const FreeValue& free : free_values(model.pieces[main_piece(model)])) {
    text += fmt::format("\n{} writes {} for", free.writer, describe(free.value, free.other));
    for (const auto& [group, is_main] : free.readers) text += fmt::format(" {}{}", group, is_main ? "" : " beside");
  }
  return autotune::digest_of(text);
}

Layers layers_with(const std::vector<LayoutChoice>& layouts, FusedModel model, const Target& target) {
  change_layouts(model.pieces[main_piece(model)], layouts);
  Layers all;
  for (const FusedGraph& piece : model.pieces) {
    const Layers layers = primitive_layers(piece, target);
    std::ranges::copy_if(layers.fixed, std::back_inserter(all.fixed),
                         [](const Layer& layer) { return !layer.offers().empty(); });
    all.varying += layers.varying;
  }
  return all;
}

void apply_plan(const Plan& plan, FusedModel& model, const Target& target) {
  change_layouts(model.pieces[main_piece(model)], plan.layouts);
  for (FusedGraph& piece : model.pieces) {
    std::unordered_map<Tensor, std::optional<TunedSchedule>> schedules;
    for (const Layer& layer : primitive_layers(piece, target).fixed) {
      const auto choice = plan.choices.find(key_of(layer));
      if (choice != plan.choices.end()) schedules[layer.result()] = schedule_of(choice->second);
    }
    for (Group& group : piece.groups) group.tuned = schedules[piece.graph.nodes[group.root()].value];
  }
}

Plan plan_of(const autotune::Record& verdict) {
  Plan plan{.choices = verdict.choices};
  for (const auto& [group, reads, writes] : verdict.layouts)
    plan.layouts.push_back({static_cast<size_t>(group), reads != 0, writes != 0});
  return plan;
}

void write_plan(const Plan& plan, autotune::Record& verdict) {
  verdict.choices = plan.choices;
  for (const auto& [group, reads, writes] : plan.layouts)
    verdict.layouts.push_back({static_cast<int64_t>(group), reads ? 1 : 0, writes ? 1 : 0});
}

}  // namespace kiln::tuning
