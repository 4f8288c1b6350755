#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "tests/routines/harness.h"
#include "tests/routines/stable_order.h"

namespace kiln::test {
namespace {

struct Candidates {
  Array boxes;
  Array scores;
};

struct Settings {
  int64_t limit = INT64_MAX;
  float overlap = 0.5F;
  std::optional<float> least_score;
  bool has_centers = false;
};

bool suppresses(std::span<const float> a, std::span<const float> b, const Settings& settings) {
  std::array<float, 3> areas = {1, 1, 1};  // Of a, of b and of both.
  for (size_t axis = 0; axis < 2; ++axis) {
    const auto span_of = [&](std::span<const float> box) -> std::pair<float, float> {
      if (settings.has_centers) return {box[axis] - box[axis + 2] / 2, box[axis] + box[axis + 2] / 2};
      return box[axis] < box[axis + 2] ? std::pair(box[axis], box[axis + 2]) : std::pair(box[axis + 2], box[axis]);
    };
    const auto [a_low, a_high] = span_of(a);
    const auto [b_low, b_high] = span_of(b);
    const float shared = std::min(a_high, b_high) - std::max(a_low, b_low);
    if (shared <= 0) return false;
    areas = {areas[0] * (a_high - a_low), areas[1] * (b_high - b_low), areas[2] * shared};
  }
  return areas[2] / (areas[0] + areas[1] - areas[2]) > settings.overlap;
}

Array expected_selection(const Candidates& frame, const Settings& settings) {
  const std::vector<double> all_scores = frame.scores.reals();
  const int64_t classes = frame.scores.shape()[1];
  const int64_t count = frame.scores.shape()[2];
  std::vector<int64_t> rows;
  for (int64_t group = 0; group < frame.scores.shape()[0] * classes; ++group) {
    const auto box = [&](int64_t i) { return frame.boxes.as<float>().subspan((group / classes * count + i) * 4, 4); };
    const auto scores = std::span(all_scores).subspan(group * count, count);
    std::vector<int64_t> kept;
    for (const int64_t i : stable_order(scores, true)) {
      if (std::ssize(kept) >= settings.limit) break;
      if (settings.least_score && !(scores[i] > *settings.least_score)) continue;
      if (std::ranges::any_of(kept, [&](int64_t other) { return suppresses(box(i), box(other), settings); })) continue;
      kept.push_back(i);
      rows.insert(rows.end(), {group / classes, group % classes, i});
    }
  }
  return Array::of_integers({std::ssize(rows) / 3, 3}, rows);
}

std::string node(const Settings& settings) {
  return fmt::format("y = NonMaxSuppression<center_point_box={}>(b, s, limit, overlap{})", settings.has_centers ? 1 : 0,
                     settings.least_score ? ", least" : "");
}

NamedArrays values_of(const Settings& settings) {
  NamedArrays values = {{"limit", integers({settings.limit})}, {"overlap", floats({settings.overlap})}};
  if (settings.least_score) values.emplace_back("least", floats({*settings.least_score}));
  return values;
}

class Suppression : public BackEndTest {
 protected:
  /// Whole coordinates make overlaps that equal the threshold. Some sizes are 0 or negative, and some numbers not
  /// finite.
  Candidates sample(const Extents& shape, int64_t field, bool has_centers = false) {
    std::vector<double> boxes = awkward_values(random_, shape[0] * shape[2] * 4, field, 40 + shape[2]);
    for (size_t i = 0; i < boxes.size(); ++i) {
      if (i % 4 < 2 || !std::isfinite(boxes[i])) continue;
      const int64_t size = random_.one_in(20 + shape[2] / 10) ? random_.between(-6, 0) : random_.between(4, 7);
      boxes[i] = (has_centers ? 0 : boxes[i - 2]) + static_cast<double>(size);
    }
    return {floats({shape[0], shape[2], 4}, boxes),
            floats(shape, awkward_values(random_, element_count(shape), 100, 50))};
  }

  void check_lengths(const Extents& capacity, const Settings& settings, int64_t field,
                     const std::vector<int64_t>& sizes) {
    const Runner run = compile({17,
                                cut("b", "boxes", "n", 1) + cut("s", "scores", "n", 2) + node(settings),
                                {{"boxes", Array(float32, {capacity[0], capacity[2], 4})},
                                 {"scores", Array(float32, capacity)},
                                 {"n", integers({0})}},
                                values_of(settings)});
    for (const int64_t length : lengths_around(sizes, capacity[2])) {
      const Candidates frame = sample({capacity[0], capacity[1], length}, field, settings.has_centers);
      EXPECT_TRUE(
          is_close(run({frame.boxes, frame.scores, integers({length})})[0], expected_selection(frame, settings)))
          << length;
    }
  }

  static bool is_quick() { return longest() > 100'000; }

 private:
  Random random_{seeds(1)[0]};
};
KILN_ON_EVERY_BACK_END(Suppression);

TEST_P(Suppression, TakesAnyNumberOfBoxes) { check_lengths({1, 1, 520}, {}, 5, {16, 32, 64, 256}); }

TEST_P(Suppression, TakesBatchesClassesAndCenters) {
  check_lengths({2, 3, 150}, {.limit = 20, .overlap = 0.25F, .least_score = -20, .has_centers = true}, 6, {64});
}

TEST_P(Suppression, TakesManyClasses) { check_lengths({1, 131, 9}, {.limit = 4, .least_score = 50}, 3, {}); }

TEST_P(Suppression, ComesBackForMoreCandidates) {
  check_lengths({1, 2, is_quick() ? 12'000 : 1'500}, {.limit = is_quick() ? 400 : 30, .overlap = 0}, 3, {});
}

TEST_P(Suppression, StopsEarlyInAMillionBoxes) { check_lengths({1, 1, longest()}, {.limit = 10}, 100, {}); }

TEST_P(Suppression, TakesLongClassesWithNoLimit) {
  if (is_quick()) return check_lengths({1, 2, 5'200}, {.least_score = -80}, 12, {1024, 2048});
  check_lengths({1, 1, longest()}, {.overlap = 0.125F, .least_score = -20}, 2, {});
}

TEST_P(Suppression, FindsBoxesThatAreWiderOrFartherThanTheBestOnes) {
  constexpr int64_t count = 600;
  Candidates frame = sample({1, 1, count}, 4);
  for (int64_t i = 0; i < count; ++i) {
    const std::span<float> box = frame.boxes.as<float>().subspan(4 * i, 4);
    const bool is_late = i >= 200;
    for (const int64_t side : {1, 3}) box[side] += static_cast<float>(20 * (is_late ? i % 31 - 10 : i % 10));
    if (is_late && i % 7 == 0) box[3] += 150;
    frame.scores.as<float>()[i] = static_cast<float>(-i);
  }
  const Settings settings{.overlap = 0.015625F};
  const Runner run = compile({17, node(settings), {{"b", frame.boxes}, {"s", frame.scores}}, values_of(settings)});
  EXPECT_TRUE(is_close(run({frame.boxes, frame.scores})[0], expected_selection(frame, settings)));
}

TEST_P(Suppression, TakesItsSettingsAtRunTime) {
  const Candidates frame = sample({1, 2, 100}, 5);
  NamedArrays inputs = values_of({.least_score = 0});
  inputs.insert(inputs.end(), {{"b", frame.boxes}, {"s", frame.scores}});
  const Runner compiled = compile({17, node({.least_score = 0}), inputs});
  const auto run = [&](const Settings& settings) {
    const NamedArrays values = values_of(settings);
    return compiled({values[0].second, values[1].second, values[2].second, frame.boxes, frame.scores})[0];
  };
  for (const float overlap : {-0.5F, 1.5F, NAN}) {
    EXPECT_THAT([&] { run({.overlap = overlap, .least_score = 0}); },
                testing::ThrowsMessage<std::exception>(testing::HasSubstr("iou_threshold")));
  }
  for (const Settings& settings : std::vector<Settings>{{INT64_MAX, 1, -INFINITY},
                                                        {3, 0, 0},
                                                        {0, 0.5F, 0},
                                                        {-1, 0.5F, 0},
                                                        {INT64_MIN, 0.5F, 0},
                                                        {50, 0.2F, INFINITY},
                                                        {50, 0.2F, NAN}}) {
    EXPECT_TRUE(is_close(run(settings), expected_selection(frame, settings))) << settings.limit;
  }
}

TEST(SuppressionOperator, HasDefaultsAndRefusesWhatDoesNotFit) {
  const NamedArrays frame = {{"b", floats({1, 3, 4}, {0, 0, 2, 2, 1, 1, 3, 3, 2, 0, 4, 1})},
                             {"s", floats({1, 1, 3}, {-1, -2, -3})}};
  const NamedArrays limit = {{"limit", integers({5})}};
  EXPECT_THAT((Snippet{11, "y = NonMaxSuppression(b, s)", frame}.y().shape()), testing::ElementsAre(0, 3));
  EXPECT_THAT((Snippet{11, "y = NonMaxSuppression(b, s, limit)", frame, limit}.y().integers()),
              testing::ElementsAre(0, 0, 0, 0, 0, 2));
  EXPECT_THAT((Snippet{11, "y = NonMaxSuppression(b, b, limit)", frame, limit}.error()),
              testing::HasSubstr("does not fit"));
  EXPECT_THAT((Snippet{11, "y = NonMaxSuppression(s, s, limit)", frame, limit}.error()),
              testing::HasSubstr("[batch, box, 4]"));
}

}  // namespace
}  // namespace kiln::test
