// Two updates can meet only if they are on one line along the axis. So lines run in parallel, each in order, and the
// result is the same on every device without atomics.
#include "ops/routines/scatter.h"

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "ir/routine.h"
#include "ops/indexing.h"
#include "ops/operators/views.h"
#include "ops/routines/grid.h"
#include "ops/routines/lanes.h"

namespace kiln {
namespace {

/// A lane compares its position with all of its team's, so wider teams do more work for each update.
constexpr int64_t most_lanes = 64;

Kernel copy_kernel(const Target& target, const Tensor& source, const Tensor& destination) {
  // A vector's index must not be divided by a run-time extent.
  const Shape& shape = source.shape();
  size_t split = shape.size() - 1;
  while (split > 0 && shape[split].as_integer()) --split;
  const Grid grid{slice_of(shape, 0, split), tail(shape, split), target.lanes(source.type())};
  return grid_kernel(target, "copy", grid, [&](Team& team, const Sweep& sweep) {
    sweep([&](const Index& i) { team.store(destination, i, source[i]); });
  });
}

struct Scatter {
  Tensor positions;
  Tensor updates;
  Tensor result;
  size_t axis = 0;
  std::optional<Combiner> combiner;

  [[nodiscard]] Kernel kernel(const Target& target) const {
    const int64_t lanes = team_lanes(target, most_lanes);
    const bool lacks_lines = target.gpu && volume(lines()).range().max < target.gpu->compute_units * lanes;
    return lacks_lines && updates.capacity(axis) >= lanes ? team_per_line(target, lanes) : point_per_line(target);
  }

  [[nodiscard]] Shape lines() const { return with(updates.shape(), axis, 1); }

  void apply(Team& team, const Index& update, const Expr& position) const {
    const Index place = with(update, axis, position);
    team.store(result, place, combiner ? combine(*combiner, result[place], updates[update]) : updates[update]);
  }

  [[nodiscard]] Kernel point_per_line(const Target& target) const {
    const Grid grid{slice_of(lines(), 0, axis), tail(lines(), axis), target.lanes(result.type())};
    return grid_kernel(target, "scatter", grid, [&](Team& team, const Sweep& sweep) {
      team.repeat("step", 0, updates.extent(axis), [&](const Expr& step) {
        sweep([&](const Index& line) {
          const Index update = with(line, axis, step);
          team.when(0 <= positions[update], [&] { apply(team, update, positions[update]); });
        });
      });
    });
  }

  /// Takes an update for each lane in a round. Of the lanes that share a position, the first applies all their updates.
  [[nodiscard]] Kernel team_per_line(const Target& target, int64_t lanes) const {
    Team team(target, "scatter", volume(lines()), lanes);
    const Index line = unflatten(team.number(), lines());
    const Tensor wanted = team.buffer("wanted", int64, lanes, {-1, result.capacity(axis) - 1});
    team.repeat("round", 0, ceil_divide(updates.extent(axis), lanes), [&](const Expr& round) {
      const auto update_of = [&](const Expr& lane) { return with(line, axis, round * lanes + lane); };
      team.for_lanes([&](const Expr& lane) { team.store(wanted, {lane}, positions.read_or(update_of(lane), -1)); });
      team.for_lanes([&](const Expr& lane) {
        const Expr position = team.let("position", wanted[{lane}]);
        const auto shares = [&](const Expr& other) { return equal(wanted[{other}], position); };
        const Variable is_first = team.variable("is_first", 0 <= position);
        team.repeat("earlier", 0, lane, [&](const Expr& other) { team.assign(is_first, is_first && !shares(other)); });
        team.when(is_first, [&] {
          team.repeat("later", lane, lanes, [&](const Expr& other) {
            team.when(shares(other), [&] { apply(team, update_of(other), position); });
          });
        });
      });
    });
    return std::move(team).finish();
  }
};

}  // namespace

Tensor scatter(const Tensor& data, const Tensor& positions, const Tensor& updates, size_t axis,
               std::optional<Combiner> combiner) {
  if (data.element_capacity() == 0 || updates.element_capacity() == 0) return data;
  const auto build = [=](const Target& target, const std::vector<Tensor>& operands, const Tensor& result) {
    const Scatter update{operands[1], operands[2], result, axis, combiner};
    return std::vector{copy_kernel(target, operands[0], result), update.kernel(target)};
  };
  const Range range = combiner ? Range::of(data.type()) : hull(data.range(), updates.range());
  const std::string settings = fmt::format("axis {}, combiner {}", axis, combiner ? static_cast<int>(*combiner) : -1);
  return make_routine(placeholder("scattered", data.type(), data.shape(), range),
                      {"scatter", settings, {data, positions, updates}, build});
}

}  // namespace kiln
