#include <gmock/gmock.h>

#include <cmath>
#include <regex>

#include "autotune/tuning_report.h"
#include "support/chart.h"
#include "tools/kiln/tuning_page.h"

namespace kiln::autotune {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TuningReport report_named(const std::string& name) {
  const TuningReport::Kernel kernel{
      .description = name,
      .nodes = {name},
      .uses = 3,
      .flops = 4e7,
      .bytes = 1e6,
      .default_ms = 2,
      .tuned_ms = 0.5,
      .choice = {name},
      .trials = {{Outcome::ok, 2}, {Outcome::crashed, 0, 0.1}, {Outcome::ok, 0.5, 0.9}, {Outcome::hopeless, 9, 0.2}}};
  return {name, name, name, 2, 30, 6.3, 2.1, 0.02, 7, 1, 100, {{0, 6}, {10, 1.5}}, {kernel}};
}

/// Every tag's and attribute's name, in order.
std::string structure_of(const std::string& page) {
  const std::regex name(R"(</?\w+|[\w-]+=")");
  std::string names;
  for (std::sregex_iterator match(page.begin(), page.end(), name); match != std::sregex_iterator(); ++match) {
    names += match->str() + " ";
  }
  return names;
}

TEST(TuningPage, ShowsTheFigures) {
  EXPECT_THAT(cli::to_html(report_named("conv")),
              AllOf(HasSubstr("<b>3.00×</b>as fast, ±2.0%"), HasSubstr("<b>7</b>trials, of which 1 failed"),
                    HasSubstr("conv (×3)"), HasSubstr(">1.50</td>"), HasSubstr(">80.0</td>"), HasSubstr(">4.00×</td>"),
                    HasSubstr("<title>crashed</title>"), HasSubstr("measured peak, 100")));
}

TEST(TuningPage, LetsNoNameAddMarkup) {
  const std::string page = cli::to_html(report_named("\"></title></svg><script src=\"x\">&lt;\xff\x1b"));
  EXPECT_EQ(structure_of(page), structure_of(cli::to_html(report_named("two words"))));
  EXPECT_THAT(page, HasSubstr(R"(&lt;script src=&quot;x&quot;&gt;&amp;lt;\xff\x1b)"));
}

TEST(TuningPage, NeedsNoOtherFileAndCopesWithNothingMeasured) {
  for (const TuningReport& report :
       {report_named("conv"), TuningReport(), TuningReport{.kernels = {{.trials = {{}}}}}}) {
    EXPECT_THAT(cli::to_html(report), Not(testing::ContainsRegex("<script|src=|href=|url\\(|@import|nan\\b|inf\\b")));
  }
}

TEST(Axis, ReachesOutToRoundNumbers) {
  const Axis linear("", Axis::Scale::linear, std::vector<double>{31, 58, NAN});
  EXPECT_THAT(linear.ticks(), ElementsAre(30, 35, 40, 45, 50, 55, 60));
  EXPECT_DOUBLE_EQ(linear.place_of(45), 0.5);

  EXPECT_THAT(Axis("", Axis::Scale::linear, std::vector<double>{120}).ticks(),
              ElementsAre(108, 110, 112, 114, 116, 118, 120));

  const Axis logarithmic("", Axis::Scale::logarithmic, std::vector<double>{0, 3, 7000, INFINITY});
  EXPECT_THAT(logarithmic.ticks(), ElementsAre(1, 10, 100, 1000, 10000));
  EXPECT_DOUBLE_EQ(logarithmic.place_of(100), 0.5);
  EXPECT_EQ(logarithmic.place_of(1e9), 1);
}

}  // namespace
}  // namespace kiln::autotune
