// A detector's post-processing as one module, whose extents change from run to run.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>

#include "tests/routines/harness.h"

namespace kiln::test {
namespace {

constexpr int64_t anchors = 300;
constexpr int64_t most_candidates = 100;
constexpr int64_t side = 64;

using Box = std::array<double, 4>;

/// Filters the scores, keeps the best, suppresses overlaps, and pools a feature under each box that is left.
Snippet detector() {
  return {17,
          R"(is_hit = Greater(scores, half)  found = NonZero(is_hit)  hits = Squeeze(found, zero)
             hit_scores = Compress(scores, is_hit)  count = Shape(hit_scores)  k = Min(count, most)
             best_scores, order = TopK(hit_scores, k)  best = Gather(hits, order)  best_boxes = Gather(boxes, best)
             batch_boxes = Unsqueeze(best_boxes, zero)  batch_scores = Unsqueeze(best_scores, first_two)
             triples = NonMaxSuppression(batch_boxes, batch_scores, most, half)
             kept = Gather<axis=1>(triples, two)  anchors = Gather(best, kept)  regions = Gather(boxes, anchors)
             images = Mul(kept, zero)  pooled = RoiAlign<sampling_ratio=2>(features, regions, images))",
          {{"boxes", Array(float32, {anchors, 4})},
           {"scores", Array(float32, {anchors})},
           {"features", counting({1, 1, side, side})}},
          {{"half", floats({0.5})},
           {"zero", integers({0})},
           {"two", Array::of_integers({}, {2})},
           {"first_two", integers({0, 1})},
           {"most", integers({most_candidates})}}};
}

bool overlap_by_half(const Box& a, const Box& b) {
  const auto area = [](const Box& box) { return std::max(box[2] - box[0], 0.0) * std::max(box[3] - box[1], 0.0); };
  const double shared = area({std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return 2 * shared > area(a) + area(b) - shared;
}

struct Frame {
  /// The first `hits` anchors of a random order score above a half, with many ties.
  Frame(Random& random, int64_t hits) {
    for (int64_t i = 0; i < anchors; ++i) {
      const auto draw = [&](int64_t low, int64_t high) { return static_cast<double>(random.between(low, high)); };
      const double x = draw(1, 40);
      const double y = draw(1, 40);
      boxes.push_back({x, y, x + draw(10, 20), y + draw(10, 20)});
      scores.push_back((i < hits ? draw(17, 32) : draw(0, 16)) / 32);
    }
    scores = random.shuffled(scores);
  }

  [[nodiscard]] std::vector<Array> inputs() const {
    std::vector<double> corners;
    for (const Box& box : boxes) corners.insert(corners.end(), box.begin(), box.end());
    return {floats({anchors, 4}, corners), floats(scores), counting({1, 1, side, side})};
  }

  [[nodiscard]] std::vector<int64_t> detections() const {
    std::vector<int64_t> candidates;
    for (int64_t i = 0; i < anchors; ++i) {
      if (scores[i] > 0.5) candidates.push_back(i);
    }
    std::ranges::stable_sort(candidates, std::greater(), [&](int64_t i) { return scores[i]; });
    candidates.resize(std::min<size_t>(candidates.size(), most_candidates));
    std::vector<int64_t> kept;
    for (const int64_t i : candidates) {
      if (std::ranges::none_of(kept, [&](int64_t j) { return overlap_by_half(boxes[i], boxes[j]); })) kept.push_back(i);
    }
    return kept;
  }

  /// The feature is linear, so its mean under a box is its value at the centre.
  [[nodiscard]] Array pooled(const std::vector<int64_t>& kept) const {
    std::vector<double> means;
    for (const int64_t i : kept) {
      const auto [left, top, right, bottom] = boxes[i];
      means.push_back((top + bottom - 1) / 2 * side + (left + right - 1) / 2);
    }
    return floats({std::ssize(kept), 1, 1, 1}, means);
  }

  std::vector<Box> boxes;
  std::vector<double> scores;
};

void expect_detections(const Runner& run) {
  Random random(seeds(1)[0]);
  for (const int64_t hits : std::vector<int64_t>{0, 12, anchors, 0, 1}) {
    const Frame frame(random, hits);
    const std::vector<Array> outputs = run(frame.inputs());
    const std::vector<int64_t> kept = frame.detections();
    EXPECT_TRUE(is_close(outputs[0], integers(kept))) << hits << " hits";
    EXPECT_TRUE(is_close(outputs[1], frame.pooled(kept), 1e-5)) << hits << " hits";
  }
}

auto fails_at(const std::string& node) { return testing::ThrowsMessage<std::exception>(testing::HasSubstr(node)); }

using Detector = BackEndTest;
KILN_ON_EVERY_BACK_END(Detector);

TEST_P(Detector, TakesBlankOrdinaryAndCrowdedFramesInTurn) { expect_detections(compile(detector(), "anchors pooled")); }

TEST_P(Detector, TakesThemWithSortingOnTheCpu) {
  if (!target().gpu) GTEST_SKIP() << "everything is on the CPU";
  expect_detections(compile(detector(), "anchors pooled", {"NonMaxSuppression", "TopK"}));
}

TEST_P(Detector, NamesTheNodeThatFailsAndCarriesOn) {
  const Array x = floats({4, 9, 7, 8});
  const Runner run = compile({17,
                              "hits = Compress(x, mask)  best, places = TopK(hits, k)  y = Gather(best, i)",
                              {{"x", x}, {"mask", Array(boolean, {4})}, {"k", integers({0})}, {"i", integers({0})}}});
  const auto pick = [&](const std::vector<double>& mask, int64_t k, int64_t i) {
    return run({x, array_of(boolean, {4}, mask), integers({k}), integers({i})})[0].reals();
  };
  EXPECT_THAT([&] { pick({1, 0, 1, 1}, 4, 0); }, fails_at("'best' (TopK)"));
  EXPECT_THAT(pick({1, 0, 1, 1}, 3, -1), testing::ElementsAre(4));
  EXPECT_THAT([&] { pick({1, 0, 1, 1}, 2, 2); }, fails_at("'y' (Gather)"));
  EXPECT_THAT([&] { pick({0, 0, 0, 0}, 0, 0); }, fails_at("'y' (Gather)"));
  EXPECT_THAT([&] { pick({1, 1, 1, 1}, int64_t{1} << 40, int64_t{1} << 41); }, fails_at("'best' (TopK)"));
  EXPECT_THAT(pick({1, 1, 1, 1}, 2, 1), testing::ElementsAre(8));
}

}  // namespace
}  // namespace kiln::test
