#include "ops/routines/suppression/kept_boxes.h"

#include <algorithm>
#include <vector>

#include "ops/routines/bits.h"

namespace kiln {
namespace {

using Positions = std::function<Expr(const Expr&)>;

Expr place_of(const Expr& slot, int64_t field) {
  return (slot / KeptBoxes::group_size * Box::fields + field) * KeptBoxes::group_size + slot % KeptBoxes::group_size;
}

/// Most pairs are apart, and a branch spares a GPU's thread their division.
void when_overlapping(WorkGroup& group, const Box& a, const Box& b, const Expr& threshold,
                      const WorkGroup::Body& body) {
  group.when(0 < shared_area(a, b), [&] { group.when(overlap_exceeds(a, b, threshold), body); });
}

void keep(WorkGroup& group, const Greedy& greedy, const Expr& slot, const Expr& position, const Box& box) {
  greedy.kept.store(group, slot, box);
  greedy.record(slot, position);
}

/// Settles as many candidates at once as a word has bits. Each gets a word that says which of the earlier ones would
/// suppress it, and has its own bit set if a kept box does. Only the walk through those words is serial.
class Batch {
 public:
  Batch(WorkGroup& group, const Greedy& greedy)
      : group_(group),
        greedy_(greedy),
        width_(std::min<int64_t>(group.threads(), 64)),
        helpers_(group.threads() / width_),
        boxes_({group.buffer("batch", float32, KeptBoxes::elements_for(width_))}),
        words_(group.buffer("words", int64, group.threads())) {}

  [[nodiscard]] int64_t width() const { return width_; }

  void settle(const Expr& count, const Positions& position) const {
    group_.for_each("i", count,
                    [&](const Expr& i) { boxes_.store(group_, i, fetch(group_, greedy_.box(position(i)))); });
    group_.for_threads([&](const Expr& thread) {
      group_.when(thread % width_ < count,
                  [&] { group_.store(words_, {thread}, judge(thread % width_, thread / width_)); });
    });
    if (helpers_ > 1) group_.for_each("i", count, [&](const Expr& i) { group_.store(words_, {i}, whole_word(i)); });

    const Variable chosen = group_.variable("chosen", 0);
    const int64_t run = std::min<int64_t>(width_, 8);  // Words that are fetched together.
    group_.repeat("run", 0, ceil_divide(count, run), [&](const Expr& number) {
      for (int64_t step = 0; step < run; ++step) {
        const Expr i = number * run + step;
        const Expr with_this = chosen | bit_at(i);
        group_.assign(chosen,
                      select(i < count && equal(words_[{min(i, count - 1)}] & with_this, 0), with_this, chosen));
      }
    });
    group_.for_each("i", count, [&](const Expr& i) {
      const Expr slot = group_.let("slot", greedy_.count + count_bits(chosen & (bit_at(i) - 1)));
      group_.when(!equal(chosen & bit_at(i), 0) && slot < greedy_.limit,
                  [&] { keep(group_, greedy_, slot, position(i), boxes_[i]); });
    });
    group_.assign(greedy_.count, min(greedy_.count + count_bits(chosen), greedy_.limit));
  }

 private:
  /// One helper's share of a candidate's word.
  [[nodiscard]] Expr judge(const Expr& candidate, const Expr& helper) const {
    const Box box = fetch(group_, boxes_[candidate]);
    const Variable is_suppressed = group_.variable("is_suppressed", truth(false));
    greedy_.kept.test(group_, box, greedy_.threshold, greedy_.tested + helper, greedy_.count, helpers_, is_suppressed);
    const Variable word = group_.variable("word", select(is_suppressed, bit_at(candidate), 0));
    group_.repeat("turn", 0, select(is_suppressed, 0, ceil_divide(candidate - helper, helpers_)),
                  [&](const Expr& turn) {
                    const Expr other = turn * helpers_ + helper;
                    when_overlapping(group_, boxes_[other], box, greedy_.threshold,
                                     [&] { group_.assign(word, word | bit_at(other)); });
                  });
    return word;
  }

  [[nodiscard]] Expr whole_word(const Expr& candidate) const {
    Expr word = words_[{candidate}];
    for (int64_t helper = 1; helper < helpers_; ++helper) word = word | words_[{helper * width_ + candidate}];
    return word;
  }

  WorkGroup& group_;
  const Greedy& greedy_;
  int64_t width_;
  int64_t helpers_;  ///< Lanes that share the work on one candidate.
  KeptBoxes boxes_;
  Tensor words_;
};

}  // namespace

Box fetch(WorkGroup& group, const Box& box) {
  return Box::from_fields([&](int64_t field) { return group.let("box", box.field(field)); });
}

Box KeptBoxes::operator[](const Expr& slot) const {
  return Box::from_fields([&](int64_t field) { return memory_[place_of(slot, field)]; });
}

void KeptBoxes::store(WorkGroup& group, const Expr& slot, const Box& box) const {
  for (int64_t field = 0; field < Box::fields; ++field) memory_.store(group, place_of(slot, field), box.field(field));
}

void KeptBoxes::test(WorkGroup& group, const Box& box, const Expr& threshold, const Expr& begin, const Expr& end,
                     int64_t step, const Variable& is_suppressed) const {
  // Boxes that are fetched together, to share the wait for memory. With 64 registers, even two would spill.
  const int64_t in_flight = group.thread_registers() > 64 ? 4 : 1;
  const Variable slot =
      group.variable("slot", begin, {0, std::max(begin.range().max, end.range().max) + in_flight * step});
  group.repeat_while(slot < end && !is_suppressed, [&] {
    std::vector<Box> others;
    others.reserve(in_flight);
    for (int64_t i = 0; i < in_flight; ++i)
      others.push_back(fetch(group, (*this)[min(slot + i * step, max(end - 1, 0))]));
    for (const Box& other : others) {
      when_overlapping(group, other, box, threshold, [&] { group.assign(is_suppressed, truth(true)); });
    }
    group.assign(slot, slot + in_flight * step);
  });
}

void keep_greedily(WorkGroup& group, const Greedy& greedy, const Expr& count, const Positions& position) {
  const Batch batch(group, greedy);
  const Variable next = group.variable("next", 0, {0, count.range().max + batch.width()});
  group.repeat_while(next < count && greedy.count < greedy.limit, [&] {
    batch.settle(group.let("batch_size", min(count - next, batch.width())),
                 [&](const Expr& i) { return position(next + i); });
    group.assign(next, next + batch.width());
  });
}

}  // namespace kiln
