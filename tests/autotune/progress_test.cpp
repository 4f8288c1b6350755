#include "autotune/progress.h"

#include <gtest/gtest.h>

#include <sstream>

namespace kiln::autotune {
namespace {

TEST(Progress, WritesAPlainLineNowAndThenUnlessOnATerminal) {
  std::ostringstream out;
  {
    Progress progress(600, out, std::nullopt);
    progress.update({});
    progress.update({.elapsed_seconds = 29, .trials = 90});
    progress.update({.elapsed_seconds = 55, .trials = 170, .default_ms = 50, .best_ms = 40, .activity = "conv\x1b"});
    progress.note("a note");
    progress.update({.elapsed_seconds = 610, .trials = 2000});
  }
  EXPECT_EQ(out.str(),
            "  0% 10:00 left, 0 trials\n"
            "  9% 9:05 left, 170 trials, 50 -> 40 ms (1.25x), conv\\x1b\n"
            "a note\n"
            "100% 0:00 left, 2000 trials\n");
}

TEST(Progress, KeepsItsBarWithinOneLineAndBelowNotes) {
  std::ostringstream out;
  {
    Progress progress(7200, out, 44);
    progress.update({.elapsed_seconds = 3600, .trials = 7, .activity = "ééééé"});
    progress.note("a note");
  }
  const std::string erase = "\r\x1b[K";
  const std::string bar = "[###----]  50% 1:00:00 left, 7 trials, éé";
  EXPECT_EQ(out.str(), erase + bar + erase + "a note\n" + bar + erase);
}

}  // namespace
}  // namespace kiln::autotune
