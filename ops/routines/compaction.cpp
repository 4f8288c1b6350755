// Each lane tests a run of elements into the bits of a word, a scan of the words' counts tells it where its hits
// belong, and it then visits only the bits that are set. An input of several spans first has each span's hits counted.

#include "ops/routines/compaction.h"

#include <algorithm>
#include <utility>

#include "ir/routine.h"
#include "ops/routines/bits.h"
#include "ops/routines/lanes.h"
#include "ops/routines/scan.h"

namespace kiln {
namespace {

/// Floats are tested by their bits, because a device may compare a denormal as zero.
Expr is_nonzero(const Expr& value) {
  if (!value.type().is_float()) return cast(boolean, value);
  const Type bits = {TypeKind::unsigned_int, value.type().bits};
  return cast(boolean, operate(Op::shift_left, {bit_cast(bits, value), 1}));
}

class Compactor {
 public:
  Compactor(const Target& target, const Tensor& x, Tensor result)
      : target_(target),
        x_(x),
        result_(std::move(result)),
        length_(volume(x.shape())),
        run_(target.gpu ? 16 : 32),
        lanes_(team_lanes(target, ceil_divide(x.element_capacity(), run_))),
        span_(longest_span()),
        spans_(max(ceil_divide(length_, span_), 1)) {}

  [[nodiscard]] std::vector<Kernel> kernels() const {
    if (spans_.is(1)) return {place_hits({})};
    const Tensor counts = placeholder("counts", int64, {spans_}, {0, span_});
    const Tensor offsets = placeholder("offsets", int64, {spans_}, result_.range());
    std::vector<Kernel> kernels = prefix_sum_kernels(target_, counts, offsets, {.is_exclusive = true});
    kernels.insert(kernels.begin(), count_hits(counts));
    kernels.push_back(place_hits(offsets));
    return kernels;
  }

 private:
  /// One team does as much as it can in the time that two more kernels would take to start.
  [[nodiscard]] int64_t longest_span() const {
    if (target_.gpu) return 16 * lanes_ * run_;
    return target_.threads > 1 ? int64_t{1} << 18 : x_.element_capacity();
  }

  [[nodiscard]] Range word_range() const { return {0, (int64_t{1} << run_) - 1}; }

  [[nodiscard]] Kernel count_hits(const Tensor& counts) const {
    Team team(target_, "count_nonzero", spans_, lanes_);
    const LaneSums hits = scan_lanes(team, int64, counts.range(), [&](const Expr& lane) -> Expr {
      const Variable count = team.variable("count", 0, counts.range());
      for_tiles(team, [&](const Expr& first) {
        team.assign(count, count + count_bits(test_run(team, first + lane * run_)));
      });
      return count;
    });
    team.store(counts, {team.number()}, hits.total());
    return std::move(team).finish();
  }

  /// `offsets` has the hits before each span, if there are several.
  [[nodiscard]] Kernel place_hits(const Tensor& offsets) const {
    Team team(target_, "nonzero", spans_, lanes_);
    const Expr before = offsets.defined() ? offsets[{team.number()}] : Expr(0);
    const Variable count = team.variable("count", before, result_.range());
    for_tiles(team, [&](const Expr& first) {
      const Tensor words = team.buffer("words", int64, lanes_, word_range());
      const LaneSums hits = scan_lanes(team, int32, {0, lanes_ * run_}, [&](const Expr& lane) {
        team.store(words, {lane}, test_run(team, first + lane * run_));
        return count_bits(words[{lane}]);
      });
      team.for_lanes([&](const Expr& lane) {
        store_positions(team, words[{lane}], first + lane * run_, count + cast(int64, hits.before(lane)));
      });
      team.assign(count, count + cast(int64, hits.total()));
    });
    team.when(equal(team.number(), spans_ - 1), [&] { team.store(result_, {0}, count); });
    return std::move(team).finish();
  }

  /// Visits the start of each tile of the team's span. A tile has a run for each lane.
  void for_tiles(Team& team, const Team::LoopBody& body) const {
    const Expr first = team.number() * span_;
    const int64_t tile = lanes_ * run_;
    team.repeat("tile", 0, ceil_divide(min(length_ - first, span_), tile),
                [&](const Expr& number) { body(first + number * tile); });
  }

  /// A word whose bit i says whether the element `first + i` exists and is a hit.
  Expr test_run(Team& team, const Expr& first) const {
    const auto is_hit = [&](const Expr& i) { return is_nonzero(x_[unflatten(first + i, x_.shape())]); };
    const Variable word = team.variable("word", 0, word_range());
    const auto at_once = [&] { team.assign(word, team.test_bits(run_, is_hit)); };
    const auto one_by_one = [&] {
      team.repeat("i", 0, min(length_ - first, run_),
                  [&](const Expr& i) { team.assign(word, word + select(is_hit(i), bit_at(i), 0)); });
    };
    team.when(first + run_ <= length_, at_once, one_by_one);
    return word;
  }

  void store_positions(Team& team, const Expr& word, const Expr& first, const Expr& earlier_hits) const {
    const Variable count = team.variable("placed", earlier_hits, result_.range());
    for_each_bit(team, word, [&](const Expr& bit) {
      team.assign(count, count + 1);
      team.store(result_, {count}, first + bit);
    });
  }

  const Target& target_;
  Tensor x_;
  Tensor result_;  ///< The count, followed by the positions.
  Expr length_;
  int64_t run_;
  int64_t lanes_;
  int64_t span_;
  Expr spans_;  ///< At least one, which writes the count of an empty input.
};

}  // namespace

Tensor nonzero_positions(const Tensor& x) {
  const int64_t capacity = x.element_capacity();
  if (capacity == 0) return compute({0}, [](const Index&) { return Expr(0); });
  const auto build = [](const Target& target, const std::vector<Tensor>& operands, const Tensor& result) {
    return Compactor(target, operands[0], result).kernels();
  };
  const Tensor packed =
      make_routine(placeholder("nonzero", int64, {volume(x.shape()) + 1}, {0, capacity}), {"nonzero", "", {x}, build});
  const Expr count = make_extent(packed[{0}], capacity, "hits");
  // Only the count can reach the capacity. Saying so lets users divide and index with tight ranges.
  return compute({count}, [&](const Index& i) { return min(packed[{i[0] + 1}], capacity - 1); }, "positions");
}

}  // namespace kiln
