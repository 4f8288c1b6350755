#include <gmock/gmock.h>

#include <fstream>

#include "driver/problems/statement.h"
#include "tests/runtime/fixture/temporary_directory.h"

namespace kiln::problems {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string complaint(const std::filesystem::path& model) {
  try {
    for (const std::string& problem : expand(model)) Statement{problem};
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

TEST(ProblemStrings, ListsSweepWithTheLastFastest) {
  EXPECT_THAT(expand("op:gemv, n = 1:2,trans=N:t"),
              ElementsAre("op:gemv,n=1,trans=n", "op:gemv,n=1,trans=t", "op:gemv,n=2,trans=n", "op:gemv,n=2,trans=t"));
  EXPECT_TRUE(is_batch("op:dot,n=1:2"));
  EXPECT_FALSE(is_batch("op:dot,n=1"));
}

TEST(ProblemStrings, KeysFallBackOnValuesAndOnOtherKeys) {
  const Settings settings("op:gemm,n=5,k=7,dtype=f64");
  EXPECT_EQ(settings.size("m"), 5);
  EXPECT_EQ(settings.size("k"), 7);
  EXPECT_EQ(settings.real("alpha"), 1);
  EXPECT_EQ(settings.type(), float64);
  EXPECT_EQ(settings.variant(), "gemm,dtype=f64");
}

TEST(ProblemStrings, MistakesAreNamedWithWhatIsValid) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"op:gem,n=1", "no operator 'gem'\n  choose one of axpy, scal"},
      {"op:axpy,nn=1", "no key 'nn'\n  the keys of axpy are n, alpha, dtype=f32|f64"},
      {"op:axpy", "n is not given\n  the keys"},
      {"op:axpy,n=1,", "'' is not KEY=VALUE"},
      {"op:axpy,n=1,n=2", "n is given twice"},
      {"op:axpy,n=-1", "n is '-1'"},
      {"op:axpy,n=1e3", "whole number"},
      {"op:axpy,n=1:", "n is ''"},
      {"op:axpy,n=99999999999999999999", "whole number"},
      {"op:axpy,n=1,alpha=nan", "finite"},
      {"op:axpy,n=1,dtype=f16", "choose one of f32, f64"},
      {"op:gemm,n=200000", "GiB"},
      {"op:trsm,n=200000", "GiB"},
      {"op:conv,c=4,h=8,k=4,r=3,stride=0", "from 1 to"},
      {"op:conv,c=4,h=2,k=4,r=3", "window is larger than h"},
      {"op:conv,c=4,h=8,k=6,r=3,groups=4", "divides both"},
      {"op:nms,boxes=4,iou=2", "from 0 to 1"},
  };
  for (const auto& [problem, words] : cases)
    EXPECT_THAT(complaint(problem), AllOf(HasSubstr(problem), HasSubstr(words)));
}

TEST(ProblemStrings, AFileIsABatch) {
  const fixture::TemporaryDirectory folder;
  const std::filesystem::path path = folder.path() / "list";
  std::ofstream(path) << "\xef\xbb\xbf# Vectors\r\n\r\n op:dot,n=1:2  # short\r\nop:scan,n=3";
  EXPECT_TRUE(is_batch(path));
  EXPECT_THAT(expand(path), ElementsAre("op:dot,n=1", "op:dot,n=2", "op:scan,n=3"));
  std::ofstream(path, std::ios::app) << "\ndot,n=4\n";
  EXPECT_THAT(complaint(path), HasSubstr("list: line 5: dot,n=4: it is not a problem string"));
}

TEST(ProblemStrings, WorkIsWhatAnyImplementationMustDo) {
  const auto work = [](const char* problem) {
    const Work found = Statement(problem).work();
    return std::vector{found.flops, found.read_bytes, found.written_bytes, found.distinct_bytes};
  };
  EXPECT_THAT(work("op:axpy,n=10"), ElementsAre(20, 80, 40, 80));
  EXPECT_THAT(work("op:gemm,m=2,n=3,k=4,dtype=f64"), ElementsAre(48, 160, 48, 208));
  EXPECT_THAT(work("op:gemm,m=2,n=3,k=4,dtype=f64,beta=1"), ElementsAre(48, 208, 48, 208));
  EXPECT_THAT(work("op:trsm,m=4,n=1"), ElementsAre(16, 56, 16, 56));
  EXPECT_THAT(work("op:conv,c=2,h=3,k=5,r=3"), ElementsAre(180, 432, 20, 452));
}

}  // namespace
}  // namespace kiln::problems
