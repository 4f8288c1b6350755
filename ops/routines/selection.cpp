#include "ops/routines/selection.h"

#include <algorithm>
#include <vector>

#include "ops/routines/bits.h"
#include "ops/routines/lanes.h"

namespace kiln {
namespace {

constexpr int64_t tested_together = 32;  ///< By a lone lane, as vectors.
constexpr int64_t tested_per_lane = 4;   ///< Between two scans across a team.
constexpr int64_t most_inserted = 16;    ///< A list up to this long is cheapest to keep sorted at all times.

class Selector {
 public:
  Selector(Team& team, const Target& target, const Ordering& ordering, const Candidates& candidates, const Expr& wanted)
      : team_(team),
        ordering_(ordering),
        admits_(candidates.admits),
        wanted_(wanted),
        stride_(team.lanes() == 1 ? tested_together : team.lanes() * tested_per_lane),
        end_(team.let("end", select(0 < wanted, candidates.end, candidates.begin))),
        keys_(team, target, ordering, list_capacity(target, (candidates.end - candidates.begin).range().max)),
        next_(team.variable("next", candidates.begin, {0, end_.range().max + stride_})),
        count_(team.variable("count", 0, {0, keys_.capacity()})),
        bar_(team.variable("bar", highest(ordering.rank(0).type()))) {}

  Selection run() && {
    if (team_.lanes() > 1) {
      run_together();
    } else if (wanted_.range().max <= most_inserted) {
      run_by_insertion();
    } else {
      run_alone();
    }
    return {keys_, team_.let("selected", min(count_, wanted_))};
  }

 private:
  /// Room for the keys that stay, for some more, and for one stride. A GPU gives up some of it to stay in local memory.
  [[nodiscard]] int64_t list_capacity(const Target& target, int64_t length) const {
    const int64_t most = std::max<int64_t>(wanted_.range().max, 1);
    const int64_t ample = 2 * most + stride_;
    const int64_t local = target.gpu ? KeyList::local_capacity(*target.gpu) : 0;
    return std::min(most + most / 4 + stride_ <= local ? std::min(ample, local) : ample, std::max(length, most));
  }

  [[nodiscard]] Expr passes(const Expr& position) const {
    return ordering_.rank(position) <= bar_ && admits_(position);
  }

  /// Later candidates lose ties, so they must beat `key`. If the subtraction wraps, all pass, which is only slower.
  void raise_bar(const Expr& key) { team_.assign(bar_, ordering_.rank(ordering_.position(key)) - 1); }

  /// Runs `accept` on each of the next stride's positions that passes.
  void test_stride(const Team::LoopBody& accept) {
    const auto test_vector = [&] {
      const Expr bits = team_.test_bits(stride_, [&](const Expr& i) { return passes(next_ + i); });
      for_each_bit(team_, bits, [&](const Expr& i) { accept(next_ + i); });
    };
    const auto test_tail = [&] {
      team_.repeat("position", next_, end_, [&](const Expr& i) { team_.when(passes(i), [&] { accept(i); }); });
    };
    team_.when(next_ + stride_ <= end_, test_vector, test_tail);
    team_.assign(next_, next_ + stride_);
  }

  /// The list lives in registers, and each newcomer sinks through it with no branch.
  void run_by_insertion() {
    std::vector<Variable> best;
    for (int64_t i = 0; i < std::max<int64_t>(wanted_.range().max, 1); ++i) {
      best.push_back(team_.variable("best", Ordering::padding()));
    }
    team_.repeat_while(next_ < end_, [&] {
      test_stride([&](const Expr& position) {
        Expr key = team_.let("key", ordering_.key(position));
        for (const Variable& place : best) {
          const Expr displaced = team_.let("displaced", ordering_.later(place, key));
          team_.assign(place, ordering_.earlier(place, key));
          key = displaced;
        }
        team_.assign(count_, min(count_ + 1, std::ssize(best)));
        team_.when(equal(count_, std::ssize(best)), [&] { raise_bar(best.back()); });
      });
    });
    for (int64_t i = 0; i < std::ssize(best); ++i) keys_.store(i, best[i]);
  }

  void run_alone() {
    team_.repeat_while(next_ < end_, [&] {
      team_.repeat_while(next_ < end_ && count_ <= 2 * wanted_, [&] {
        test_stride([&](const Expr& position) {
          keys_.store(count_, ordering_.key(position));
          team_.assign(count_, count_ + 1);
        });
      });
      cut_by_partition();
    });
    keys_.sort(count_);
  }

  /// Quickselect, which stops a little short: a few keys too many cost less than the last rounds would.
  void cut_by_partition() {
    const Variable settled = team_.variable("settled", 0, {0, keys_.capacity()});
    team_.repeat_while(wanted_ + min(wanted_ / 8 + 2, wanted_) < count_, [&] {
      const Expr pivot = choose_pivot(settled, count_);
      const Variable split = team_.variable("split", settled, {0, keys_.capacity()});
      team_.repeat("i", settled, count_, [&](const Expr& i) {
        const Expr key = team_.let("key", keys_[i]);
        keys_.store(i, keys_[split]);
        keys_.store(split, key);
        team_.assign(split, split + cast(int64, !ordering_.precedes(pivot, key)));
      });
      const auto drop_the_rest = [&] {
        team_.assign(count_, split);
        raise_bar(pivot);
      };
      team_.when(wanted_ <= split, drop_the_rest, [&] { team_.assign(settled, split); });
    });
  }

  /// The median of a key from each third. They are taken at scrambled places, so that no regular input is slow.
  Expr choose_pivot(const Expr& begin, const Expr& end) {
    const Expr third = (end - begin) / 3;
    const Expr first = team_.let("sample", begin + (begin * 40503 + end * 25033) % 65536 * third / 65536);
    const Expr a = keys_[first];
    const Expr b = keys_[first + third];
    const Expr low = team_.let("low", ordering_.earlier(a, b));
    const Expr high = team_.let("high", ordering_.later(a, b));
    return team_.let("pivot",
                     ordering_.later(low, team_.let("capped", ordering_.earlier(high, keys_[first + 2 * third]))));
  }

  void run_together() {
    team_.repeat_while(next_ < end_, [&] {
      team_.repeat_while(next_ < end_ && count_ + min(end_ - next_, stride_) <= keys_.capacity(),
                         [&] { append_together(); });
      keys_.sort(count_);
      team_.assign(count_, min(count_, wanted_));
      team_.when(next_ < end_, [&] { raise_bar(keys_[count_ - 1]); });
    });
  }

  /// Each lane counts what it has to add, a scan gives it a place, and it looks again.
  void append_together() {
    const auto for_passing = [&](const Expr& lane, const Team::LoopBody& accept) {
      const auto test = [&](const Expr& turn) {
        const Expr position = next_ + turn * team_.lanes() + lane;
        team_.when(position < end_ && passes(min(position, end_ - 1)), [&] { accept(position); });
      };
      team_.repeat("turn", 0, tested_per_lane, test, LoopKind::unrolled);
    };
    const LaneSums places = scan_lanes(team_, int32, {0, stride_}, [&](const Expr& lane) -> Expr {
      const Variable passed = team_.variable("passed", constant(int32, 0), {0, tested_per_lane});
      for_passing(lane, [&](const Expr&) { team_.assign(passed, passed + 1); });
      return passed;
    });
    team_.for_lanes([&](const Expr& lane) {
      const Variable place = team_.variable("place", count_ + cast(int64, places.before(lane)), {0, keys_.capacity()});
      for_passing(lane, [&](const Expr& position) {
        keys_.store(place, ordering_.key(position));
        team_.assign(place, place + 1);
      });
    });
    team_.assign(count_, count_ + cast(int64, places.total()));
    team_.assign(next_, next_ + stride_);
  }

  Team& team_;
  const Ordering& ordering_;
  std::function<Expr(const Expr&)> admits_;
  Expr wanted_;
  int64_t stride_;
  Expr end_;
  KeyList keys_;
  Variable next_;
  Variable count_;
  Variable bar_;  ///< The highest rank that can still be among the first.
};

}  // namespace

Selection select_first(Team& team, const Target& target, const Ordering& ordering, const Candidates& candidates,
                       const Expr& wanted) {
  return Selector(team, target, ordering, candidates, wanted).run();
}

}  // namespace kiln
