// Each thread tests a run of elements into the bits of a word, a scan of the words' counts tells it where its hits
// belong, and it then visits only the bits that are set. An input of several spans first has each span's hits counted.

#include "ops/routines/compaction.h"

#include <utility>

#include "ir/routine.h"
#include "ops/routines/bits.h"
#include "ops/routines/scan.h"
#include "ops/routines/threads.h"

namespace kiln {
namespace {

class Compactor {
 public:
  Compactor(const Target& target, const Tensor& x, Tensor result)
      : target_(target),
        x_(x),
        result_(std::move(result)),
        length_(volume(x.shape())),
        run_(target.gpu ? 16 : 32),
        threads_(work_group_size(target, ceil_divide(x.element_capacity(), run_))),
        span_(longest_span()),
        spans_(max(ceil_divide(length_, span_), 1)) {}

  [[nodiscard]] std::vector<Kernel> kernels() const {
    if (spans_.is(1)) return {place_hits({})};
    const Tensor counts = placeholder("counts", int64, {spans_}, {0, span_});
    const Tensor offsets = placeholder("offsets", int64, {spans_}, result_.range());
    Knobs defaults;
    std::vector<Kernel> kernels = prefix_sum_kernels(target_, counts, offsets, {.is_exclusive = true}, defaults);
    kernels.insert(kernels.begin(), count_hits(counts));
    kernels.push_back(place_hits(offsets));
    return kernels;
  }

 private:
  /// One work-group does as much as it can in the time that two more kernels would take to start.
  [[nodiscard]] int64_t longest_span() const {
    if (target_.gpu) return 16 * threads_ * run_;
    return target_.threads() > 1 ? int64_t{1} << 18 : x_.element_capacity();
  }

  [[nodiscard]] Range word_range() const { return {0, (int64_t{1} << run_) - 1}; }

  [[nodiscard]] Kernel count_hits(const Tensor& counts) const {
    WorkGroup group(target_, "count_nonzero", spans_, threads_);
    const ThreadSums hits = scan_threads(group, int64, counts.range(), [&](const Expr& thread) -> Expr {
      const Variable count = group.variable("count", 0, counts.range());
      for_tiles(group, [&](const Expr& first) {
        group.assign(count, count + count_bits(test_run(group, first + thread * run_)));
      });
      return count;
    });
    group.store(counts, {group.number()}, hits.total());
    return std::move(group).finish();
  }

  /// `offsets` has the hits before each span, if there are several.
  [[nodiscard]] Kernel place_hits(const Tensor& offsets) const {
    WorkGroup group(target_, "nonzero", spans_, threads_);
    const Expr before = offsets.defined() ? offsets[{group.number()}] : Expr(0);
    const Variable count = group.variable("count", before, result_.range());
    for_tiles(group, [&](const Expr& first) {
      const Tensor words = group.buffer("words", int64, threads_, word_range());
      const ThreadSums hits = scan_threads(group, int32, {0, threads_ * run_}, [&](const Expr& thread) {
        group.store(words, {thread}, test_run(group, first + thread * run_));
        return count_bits(words[{thread}]);
      });
      group.for_threads([&](const Expr& thread) {
        store_positions(group, words[{thread}], first + thread * run_, count + cast(int64, hits.before(thread)));
      });
      group.assign(count, count + cast(int64, hits.total()));
    });
    group.when(equal(group.number(), spans_ - 1), [&] { group.store(result_, {0}, count); });
    return std::move(group).finish();
  }

  /// Visits the start of each tile of the work-group's span. A tile has a run for each thread.
  void for_tiles(WorkGroup& group, const WorkGroup::LoopBody& body) const {
    const Expr first = group.number() * span_;
    const int64_t tile = threads_ * run_;
    group.repeat("tile", 0, ceil_divide(min(length_ - first, span_), tile),
                 [&](const Expr& number) { body(first + number * tile); });
  }

  /// A word whose bit i says whether the element `first + i` exists and is a hit.
  Expr test_run(WorkGroup& group, const Expr& first) const {
    const auto is_hit = [&](const Expr& i) { return cast(boolean, x_[unflatten(first + i, x_.shape())]); };
    const Variable word = group.variable("word", 0, word_range());
    const auto at_once = [&] { group.assign(word, group.test_bits(run_, is_hit)); };
    const auto one_by_one = [&] {
      group.repeat("i", 0, min(length_ - first, run_),
                   [&](const Expr& i) { group.assign(word, word + select(is_hit(i), bit_at(i), 0)); });
    };
    group.when(first + run_ <= length_, at_once, one_by_one);
    return word;
  }

  void store_positions(WorkGroup& group, const Expr& word, const Expr& first, const Expr& earlier_hits) const {
    const Variable count = group.variable("placed", earlier_hits, result_.range());
    for_each_bit(group, word, [&](const Expr& bit) {
      group.assign(count, count + 1);
      group.store(result_, {count}, first + bit);
    });
  }

  const Target& target_;
  Tensor x_;
  Tensor result_;  ///< The count, followed by the positions.
  Expr length_;
  int64_t run_;
  int64_t threads_;
  int64_t span_;
  Expr spans_;  ///< At least one, which writes the count of an empty input.
};

}  // namespace

Tensor nonzero_positions(const Tensor& x) {
  const int64_t capacity = x.element_capacity();
  if (capacity == 0) return compute({0}, [](const Index&) { return Expr(0); });
  const auto build = [](std::monostate, const Target& target, const std::vector<Tensor>& operands,
                        const Tensor& result) { return Compactor(target, operands[0], result).kernels(); };
  const Tensor packed = make_routine(placeholder("nonzero", int64, {volume(x.shape()) + 1}, {0, capacity}),
                                     {"nonzero", {x}, {std::monostate(), build}});
  const Expr count = make_extent(packed[{0}], capacity, "hits");
  // Only the count can reach the capacity. Saying so lets users divide and index with tight ranges.
  return compute({count}, [&](const Index& i) { return min(packed[{i[0] + 1}], capacity - 1); }, "positions");
}

}  // namespace kiln
