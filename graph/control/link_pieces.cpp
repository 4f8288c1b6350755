#include "graph/control/link_pieces.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <unordered_map>
#include <utility>

#include "graph/control/split_at_controls.h"
#include "graph/passes/plan_memory.h"
#include "ir/printer.h"

namespace kiln {
namespace {

using Space = Location::Space;

uint64_t capacity_bytes(const Tensor& value) { return value.element_capacity() * value.type().bytes(); }

template <typename Visitor>
void for_each_location(Program& program, const Visitor& visitor) {
  for (Step& step : program.steps) std::ranges::for_each(step.operands, visitor);
  for (auto& extents : program.output_extents) {
    for (std::optional<Location>& extent : extents) {
      if (extent) visitor(*extent);
    }
  }
}

class Linker {
 public:
  explicit Linker(const Graph& graph) : graph_(graph), program_{.inputs = graph.inputs} {
    for (size_t i = 0; i < graph.inputs.size(); ++i) homes_[graph.inputs[i].value] = {Space::input, i};
  }

  /// With no `results`, its outputs are the model's.
  void add_piece(Program piece, const std::vector<Tensor>& results) {
    const size_t last = now() + std::max<size_t>(piece.steps.size(), 1) - 1;
    const Location arena = allocate(piece.arena_bytes, last);
    while (piece_buffers_.size() < piece.reserved_buffers) piece_buffers_.push_back(program_.reserved_buffers++);
    const auto start_of = [&](const Location& place) -> Location {
      switch (place.space) {
        case Space::input: return home_of(piece.inputs[place.index].value, last);
        case Space::output:
          return results.empty() ? Location{Space::output, place.index} : home_of(results[place.index], last);
        case Space::arena: return arena;
        case Space::constant: return {place.space, program_.constants.size() + place.index};
        case Space::gpu_constant: return {place.space, program_.gpu_constants.size() + place.index};
        case Space::reserved: return {place.space, piece_buffers_[place.index]};
        case Space::gpu_arena: break;
      }
      return {place.space};
    };
    for_each_location(piece, [&](Location& place) {
      const Location start = start_of(place);
      place = {start.space, start.index, start.offset + place.offset};
    });

    std::ranges::move(piece.steps, std::back_inserter(program_.steps));
    std::ranges::move(piece.constants, std::back_inserter(program_.constants));
    std::ranges::move(piece.gpu_constants, std::back_inserter(program_.gpu_constants));
    program_.gpu_arena_bytes = std::max(program_.gpu_arena_bytes, piece.gpu_arena_bytes);
    if (!results.empty()) return;
    program_.outputs = std::move(piece.outputs);
    program_.output_extents = std::move(piece.output_extents);
  }

  void add_control(const Control& control) {
    const std::vector<Tensor>& operands = control.operands;
    switch (control.kind) {
      case Control::Kind::assign:
        if (is_reserved(operands[0])) add_step(Step::Kind::reserve, {operands[0], operands[2]}, control.origin);
        add_step(Step::Kind::host_copy, operands, control.origin).copied_bytes =
            std::min(capacity_bytes(operands[0]), capacity_bytes(operands[1]));
        break;
      case Control::Kind::append:
        add_step(Step::Kind::append, operands, control.origin).copied_bytes = capacity_bytes(operands[0]);
        break;
      case Control::Kind::branch:
      case Control::Kind::loop:
        open_bodies_.push_back(now());
        add_step(control.kind == Control::Kind::loop ? Step::Kind::loop : Step::Kind::branch, operands, control.origin);
        break;
      case Control::Kind::end: close_body(); break;
    }
  }

  Program finish() && {
    const ArenaPlan arena = plan_memory(lifetimes_);
    for_each_location(program_, [&](Location& place) {
      if (place.space == Space::arena) place = {Space::arena, 0, arena.offsets[place.index] + place.offset};
    });
    program_.arena_bytes = arena.bytes;
    return std::move(program_);
  }

 private:
  [[nodiscard]] size_t now() const { return program_.steps.size(); }

  /// Until the arena is planned, an index there is into `lifetimes_`.
  Location allocate(uint64_t bytes, size_t last) {
    lifetimes_.push_back({bytes, now(), last});
    return {Space::arena, lifetimes_.size() - 1};
  }

  /// Keeps it alive through the step `last`.
  Location home_of(const Tensor& value, size_t last) {
    const auto [entry, is_new] = homes_.try_emplace(value);
    Location& home = entry->second;
    if (is_new && graph_.constants.contains(value)) {
      home = {Space::constant, program_.constants.size()};
      program_.constants.push_back(graph_.constants.at(value));
    } else if (is_new) {
      home = is_reserved(value) ? Location{Space::reserved, program_.reserved_buffers++}
                                : allocate(capacity_bytes(value), last);
    }
    if (home.space == Space::arena) lifetimes_[home.index].last = std::max(lifetimes_[home.index].last, last);
    return home;
  }

  Step& add_step(Step::Kind kind, const std::vector<Tensor>& operands, const Origin& origin) {
    Step step{.failure = describe(origin),
              .explanation = {.origins = {origin}},
              .unit_bytes = static_cast<uint64_t>(operands[0].type().bytes()),
              .host_kind = kind};
    if (operands.size() > 1) step.explanation.output = describe(operands[0]);
    for (const Tensor& operand : operands) step.operands.push_back(home_of(operand, now()));
    return program_.steps.emplace_back(std::move(step));
  }

  void close_body() {
    const size_t start = open_bodies_.back();
    open_bodies_.pop_back();
    program_.steps[start].body = now() - start - 1;
    if (program_.steps[start].kind() != Step::Kind::loop) return;
    // What a loop takes from before it, the next trip needs again.
    for (Lifetime& lifetime : lifetimes_) {
      if (lifetime.first <= start && lifetime.last >= start) lifetime.last = std::max(lifetime.last, now());
    }
  }

  const Graph& graph_;
  Program program_;
  std::unordered_map<Tensor, Location> homes_;
  std::vector<Lifetime> lifetimes_;
  std::vector<size_t> piece_buffers_;  ///< The reserved buffers that the pieces take turns in.
  std::vector<size_t> open_bodies_;    ///< The steps whose `end` is still to come.
};

}  // namespace

SplitGraph split_for_linking(Graph graph) {
  SplitGraph split;
  if (graph.controls.empty()) {
    split.pieces.push_back(std::move(graph));
    split.link = [](std::vector<Program> programs) { return std::move(programs.front()); };
    return split;
  }
  std::vector<std::optional<std::vector<Tensor>>> results;  // Nothing for a piece that is left out.
  for (Piece& piece : split_at_controls(graph)) {
    const bool is_idle = piece.graph.nodes.empty() && piece.graph.checks.empty();
    results.push_back(is_idle ? std::nullopt : std::optional(piece.results));
    if (!is_idle) split.pieces.push_back(std::move(piece.graph));
  }
  split.link = [whole = std::move(graph), results](std::vector<Program> programs) {
    Linker linker(whole);
    auto next = programs.begin();
    for (size_t position = 0; position < results.size(); ++position) {
      if (const auto& values = results[position]) linker.add_piece(std::move(*next++), *values);
      if (position < whole.controls.size()) linker.add_control(whole.controls[position]);
    }
    return std::move(linker).finish();
  };
  return split;
}

}  // namespace kiln
