#include "ops/routines/suppression/kept_boxes.h"

#include <algorithm>
#include <vector>

#include "ops/routines/bits.h"

namespace kiln {
namespace {

using Positions = std::function<Expr(const Expr&)>;

Expr place_of(const Expr& slot, int64_t field) {
  return (slot / KeptBoxes::group * Box::fields + field) * KeptBoxes::group + slot % KeptBoxes::group;
}

/// Most pairs are apart, and a branch spares a GPU's thread their division.
void when_overlapping(Team& team, const Box& a, const Box& b, const Expr& threshold, const Team::Body& body) {
  team.when(0 < shared_area(a, b), [&] { team.when(overlap_exceeds(a, b, threshold), body); });
}

void keep(Team& team, const Greedy& greedy, const Expr& slot, const Expr& position, const Box& box) {
  greedy.kept.store(team, slot, box);
  greedy.record(slot, position);
}

/// One candidate at a time, against a group of kept boxes at a time.
void keep_alone(Team& team, const Greedy& greedy, const Expr& count, const Positions& position) {
  constexpr int64_t group = KeptBoxes::group;
  const Variable next = team.variable("next", 0, {0, count.range().max});
  team.repeat_while(next < count && greedy.count < greedy.limit, [&] {
    const Box box = fetch(team, greedy.box(position(next)));
    const Variable hits = team.variable("hits", 0);
    const Variable tested = team.variable("tested", 0, {0, ceil_divide(greedy.limit.range().max, group)});
    team.repeat_while(tested * group < greedy.count && equal(hits, 0), [&] {
      team.assign(hits, team.test_bits(group, [&](const Expr& i) {
        return overlap_exceeds(greedy.kept[tested * group + i], box, greedy.threshold);
      }));
      team.assign(tested, tested + 1);
    });
    team.when(equal(hits, 0), [&] {
      // A new group starts out as copies of its first box, so that no test needs a mask.
      team.when(equal(greedy.count % group, 0), [&] {
        const auto fill = [&](const Expr& i) { greedy.kept.store(team, greedy.count / group * group + i, box); };
        team.repeat("i", 0, group, fill, LoopKind::vectorized);
      });
      keep(team, greedy, greedy.count, position(next), box);
      team.assign(greedy.count, greedy.count + 1);
    });
    team.assign(next, next + 1);
  });
}

/// Settles as many candidates at once as a word has bits. Each gets a word that says which of the earlier ones would
/// suppress it, and has its own bit set if a kept box does. Only the walk through those words is serial.
class Batch {
 public:
  Batch(Team& team, const Greedy& greedy)
      : team_(team),
        greedy_(greedy),
        width_(std::min<int64_t>(team.lanes(), 64)),
        helpers_(team.lanes() / width_),
        boxes_({team.buffer("batch", float32, KeptBoxes::elements_for(width_))}),
        words_(team.buffer("words", int64, team.lanes())) {}

  [[nodiscard]] int64_t width() const { return width_; }

  void settle(const Expr& count, const Positions& position) const {
    team_.for_each("i", count, [&](const Expr& i) { boxes_.store(team_, i, fetch(team_, greedy_.box(position(i)))); });
    team_.for_lanes([&](const Expr& lane) {
      team_.when(lane % width_ < count, [&] { team_.store(words_, {lane}, judge(lane % width_, lane / width_)); });
    });
    if (helpers_ > 1) team_.for_each("i", count, [&](const Expr& i) { team_.store(words_, {i}, whole_word(i)); });

    const Variable chosen = team_.variable("chosen", 0);
    const int64_t run = std::min<int64_t>(width_, 8);  // Words that are fetched together.
    team_.repeat("run", 0, ceil_divide(count, run), [&](const Expr& number) {
      for (int64_t step = 0; step < run; ++step) {
        const Expr i = number * run + step;
        const Expr with_this = chosen || bit_at(i);
        team_.assign(chosen,
                     select(i < count && equal(words_[{min(i, count - 1)}] && with_this, 0), with_this, chosen));
      }
    });
    team_.for_each("i", count, [&](const Expr& i) {
      const Expr slot = team_.let("slot", greedy_.count + count_bits(chosen && bit_at(i) - 1));
      team_.when(!equal(chosen && bit_at(i), 0) && slot < greedy_.limit,
                 [&] { keep(team_, greedy_, slot, position(i), boxes_[i]); });
    });
    team_.assign(greedy_.count, min(greedy_.count + count_bits(chosen), greedy_.limit));
  }

 private:
  /// One helper's share of a candidate's word.
  [[nodiscard]] Expr judge(const Expr& candidate, const Expr& helper) const {
    const Box box = fetch(team_, boxes_[candidate]);
    const Variable is_suppressed = team_.variable("is_suppressed", truth(false));
    greedy_.kept.test(team_, box, greedy_.threshold, greedy_.tested + helper, greedy_.count, helpers_, is_suppressed);
    const Variable word = team_.variable("word", select(is_suppressed, bit_at(candidate), 0));
    team_.repeat("turn", 0, select(is_suppressed, 0, ceil_divide(candidate - helper, helpers_)), [&](const Expr& turn) {
      const Expr other = turn * helpers_ + helper;
      when_overlapping(team_, boxes_[other], box, greedy_.threshold,
                       [&] { team_.assign(word, word || bit_at(other)); });
    });
    return word;
  }

  [[nodiscard]] Expr whole_word(const Expr& candidate) const {
    Expr word = words_[{candidate}];
    for (int64_t helper = 1; helper < helpers_; ++helper) word = word || words_[{helper * width_ + candidate}];
    return word;
  }

  Team& team_;
  const Greedy& greedy_;
  int64_t width_;
  int64_t helpers_;  ///< Lanes that share the work on one candidate.
  KeptBoxes boxes_;
  Tensor words_;
};

}  // namespace

Box fetch(Team& team, const Box& box) {
  return Box::from_fields([&](int64_t field) { return team.let("box", box.field(field)); });
}

Box KeptBoxes::operator[](const Expr& slot) const {
  return Box::from_fields([&](int64_t field) { return memory_[place_of(slot, field)]; });
}

void KeptBoxes::store(Team& team, const Expr& slot, const Box& box) const {
  for (int64_t field = 0; field < Box::fields; ++field) memory_.store(team, place_of(slot, field), box.field(field));
}

void KeptBoxes::test(Team& team, const Box& box, const Expr& threshold, const Expr& begin, const Expr& end,
                     int64_t step, const Variable& is_suppressed) const {
  constexpr int64_t in_flight = 4;  // Boxes that are fetched together, to share the wait for memory.
  const Variable slot =
      team.variable("slot", begin, {0, std::max(begin.range().max, end.range().max) + in_flight * step});
  team.repeat_while(slot < end && !is_suppressed, [&] {
    std::vector<Box> others;
    others.reserve(in_flight);
    for (int64_t i = 0; i < in_flight; ++i)
      others.push_back(fetch(team, (*this)[min(slot + i * step, max(end - 1, 0))]));
    for (const Box& other : others) {
      when_overlapping(team, other, box, threshold, [&] { team.assign(is_suppressed, truth(true)); });
    }
    team.assign(slot, slot + in_flight * step);
  });
}

void keep_greedily(Team& team, const Greedy& greedy, const Expr& count, const Positions& position) {
  if (team.lanes() == 1) return keep_alone(team, greedy, count, position);
  const Batch batch(team, greedy);
  const Variable next = team.variable("next", 0, {0, count.range().max + batch.width()});
  team.repeat_while(next < count && greedy.count < greedy.limit, [&] {
    batch.settle(team.let("batch_size", min(count - next, batch.width())),
                 [&](const Expr& i) { return position(next + i); });
    team.assign(next, next + batch.width());
  });
}

}  // namespace kiln
