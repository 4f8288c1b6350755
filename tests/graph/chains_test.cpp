// Layers that share a kernel keep their meaning, under any knobs.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "graph/decisions.h"
#include "graph/pipeline.h"
#include "graph/sections.h"
#include "tests/support/arrays.h"
#include "tests/support/plan_run.h"
#include "tests/support/random.h"
#include "tests/support/reference_run.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;

/// With a cache so small that the tests' images do not fit.
Target small_target() {
  Target target = x86_64_level(3);
  target.l2_bytes = 8 << 10;
  return target;
}

/// `e` expands an image `x` from 4 channels to 12, `d` is depthwise, and `p` projects back.
Snippet chain_model(const std::string& nodes, const Extents& shape = {1, 4, 48, 9}, int64_t taps = 3) {
  return {17,
          nodes,
          {{"x", random_floats(shape, 1)}},
          {{"e", random_floats({12, 4, 1, 1}, 2)},
           {"d", random_floats({12, 1, taps, taps}, 3)},
           {"p", random_floats({4, 12, 1, 1}, 4)},
           {"b", random_floats({12}, 5)}}};
}

/// Leaves out the last step, which puts the output's channels first.
std::vector<std::string> implementations_in(const Plan& plan) {
  std::vector<std::string> names(plan.steps.size());
  std::ranges::transform(plan.steps, names.begin(), [](const Step& step) { return step.explanation.implementation; });
  EXPECT_EQ(names.back(), "generic");
  names.pop_back();
  return names;
}

Plan checked(const Plan& plan, const Snippet& snippet) {
  EXPECT_TRUE(is_close(run_steps(plan, {snippet.inputs[0].second})[0], snippet.y(), 1e-5));
  return plan;
}

std::vector<std::string> implementations_for(const Snippet& snippet, const Target& target = small_target()) {
  return implementations_in(checked(make_plan(snippet.graph(), target), snippet));
}

// The bias makes the expanded image's padding differ from the expansion of padding.
const char* const block =
    "a = Conv(x, e, b)  r = Relu(a)  f = Conv<group=12, pads=[1,1,1,1]>(r, d, b)  c = Conv(f, p)  y = Add(c, x)";

TEST(Chains, TakeAnInvertedResidualBlock) {
  EXPECT_THAT(implementations_for(chain_model(block)), ElementsAre("lines"));
}

TEST(Chains, LeaveAloneWhatFitsTheCache) {
  EXPECT_THAT(implementations_for(chain_model(block), x86_64_level(3)),
              ElementsAre("pointwise", "depthwise", "pointwise"));
}

TEST(Chains, StopAtAValueWithAnotherUser) {
  EXPECT_THAT(implementations_for(chain_model("a = Conv(x, e)  f = Conv<group=12, pads=[1,1,1,1]>(a, d)  s = Mul(f, a)"
                                              "  y = Conv(s, p)")),
              ElementsAre("pointwise", "lines"));
}

TEST(Chains, TakeTheScalingOfSqueezeAndExcite) {
  EXPECT_THAT(
      implementations_for(chain_model("a = Conv(x, e)  m = GlobalAveragePool(a)  s = Mul(a, m)  y = Conv(s, p)")),
      ElementsAre("pointwise", "generic", "lines"));
}

TEST(Chains, TakeManyTinyImages) {
  for (const int64_t height : {1, 2, 3})
    EXPECT_THAT(implementations_for(chain_model(block, {30, 4, height, 9})), ElementsAre("lines"));
}

TEST(Sections, RegroupInEveryWayThatTheirKnobsSay) {
  const Snippet snippet = chain_model(
      "a = Conv(x, e, b)  s = Sigmoid(a)  r = Mul(a, s)  f = Conv<group=12, pads=[1,1,1,1]>(r, d, b)  c = Conv(f, p)"
      "  y = Add(c, x)");
  // The first chains all three layers by default, and the second none.
  for (const Target& target : {small_target(), x86_64_level(3)}) {
    const GroupedModel model = group_model(snippet.graph(), target);
    const std::vector<Section> sections = find_sections(model.blocks.front(), target);
    ASSERT_EQ(sections.size(), 1);
    const auto with = [&](int64_t first, int64_t second, int64_t epilogues) {
      const Choice choice{section_implementation, {{"chain.1", first}, {"chain.2", second}, {"epilogues", epilogues}}};
      const GroupedModel regrouped = rearranged(model, {{{sections[0].key, choice}}}, target);
      return implementations_in(checked(plan_model(regrouped, target), snippet));
    };
    EXPECT_THAT(with(1, 1, 1), ElementsAre("lines"));
    EXPECT_THAT(with(1, 0, 1), ElementsAre("lines", "pointwise"));
    EXPECT_THAT(with(0, 1, 1), ElementsAre("pointwise", "lines"));
    EXPECT_THAT(with(0, 0, 1), ElementsAre("pointwise", "depthwise", "pointwise"));
    EXPECT_THAT(with(0, 0, 0), ElementsAre("pointwise", "generic", "depthwise", "pointwise"));
    EXPECT_THAT(with(1, 1, 0), ElementsAre("pointwise", "lines"));
  }
}

TEST(Chains, KeepTheirMeaningUnderRandomWindowsAndKnobs) {
  int chains = 0;
  for (const uint64_t seed : seeds(12)) {
    Random random(seed);
    const int64_t taps = random.between(1, 3);
    const auto window = [&] {
      return fmt::format("strides=[{},{}], pads=[{},{},{},0]", random.between(1, 3), random.between(1, 2),
                         random.below(taps), random.below(taps), random.below(taps));
    };
    const std::string first = window();
    const std::string second = window();
    const Snippet snippet =
        chain_model(fmt::format("a = Conv(x, e, b)  f = Conv<group=12, dilations=[{},1], {}>(a, d, b)"
                                "  m = MaxPool<kernel_shape=[{},{}], {}>(f)  y = Conv(m, p)",
                                random.between(1, 2), first, taps, taps, second),
                    {random.between(1, 2), 4, random.between(60, 90), random.between(7, 9)}, taps);
    SCOPED_TRACE(snippet.nodes);
    const Target target = small_target();
    GroupedGraph grouped = group_model(snippet.graph(), target).blocks.front();
    const GroupedGraph stored = with_storage(grouped);
    for (Group& group : grouped.groups) {
      for (const auto& [name, candidate] : Layer(grouped.graph, stored.storage, group, target).candidates()) {
        if (name != "lines") continue;
        KnobValues knobs;
        for (const Knob& knob : candidate.knobs) knobs[knob.name] = random.pick(knob.choices);
        if (std::holds_alternative<Implementation>(candidate.implement(knobs))) group.tuned = {"lines", knobs};
        chains += group.tuned ? 1 : 0;
      }
    }
    checked(plan_model({{std::move(grouped)}}, target), snippet);
  }
  EXPECT_GE(chains, 4);
}

}  // namespace
}  // namespace kiln::test
