// kiln.hpp, as C++20. The examples use it as C++17.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <fstream>
#include <kiln.hpp>
#include <numeric>
#include <span>

namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Property;

constexpr std::array<float, 4> numbers = {1, 2, 3, 4};

template <typename T>
std::vector<T> copy_of(kiln::Span<const T> elements) {
  return {elements.begin(), elements.end()};
}

auto fails_with(kiln_status status, const std::string& words) {
  return testing::Throws<kiln::Error>(
      AllOf(Property(&kiln::Error::status, status), Property(&kiln::Error::what, HasSubstr(words))));
}

TEST(Wrapper, RunsIntoItsOwnMemoryOrTheCallers) {
  kiln::Session session{kiln::Model(SCAN)};
  session.run({numbers});
  EXPECT_THAT(copy_of(session.output<float>(0)), ElementsAre(1, 3, 6, 10));

  std::vector<float> sums(4);
  session.run({std::vector<float>{4, 3, 2, 1}}, {sums});
  EXPECT_THAT(sums, ElementsAre(4, 7, 9, 10));
  EXPECT_EQ(session.output<float>(0).data(), sums.data());
}

TEST(Wrapper, ConvertsToAndFromStandardSpans) {
  kiln::Session session{kiln::Model(SCAN)};
  std::array<float, 4> sums = {};
  session.run({std::as_bytes(std::span(numbers))}, {std::span(sums)});
  const kiln::Span<const float> output = session.output<float>(0);
  const std::span<const float> standard = output;
  EXPECT_THAT(std::vector(standard.begin(), standard.end()), ElementsAre(1, 3, 6, 10));
}

TEST(Wrapper, GivesAnOutputAtItsActualSize) {
  kiln::Session session{kiln::Model(NMS)};
  const std::array<float, 8> same_box_twice = {0, 0, 1, 1, 0, 0, 1, 1};
  session.run({same_box_twice, std::array{0.5F, 0.9F}});
  EXPECT_THAT(copy_of(session.output_shape(0)), ElementsAre(1, 3));
  EXPECT_THAT(copy_of(session.output<int64_t>(0)), ElementsAre(0, 0, 1));
  session.run({same_box_twice, std::array{0.0F, 0.0F}});
  EXPECT_THAT(copy_of(session.output<int64_t>(0)), IsEmpty());
}

TEST(Wrapper, StartsOnABufferAndSurvivesAMove) {
  std::ifstream file(SCAN, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  kiln::Session first(kiln::Model::from_memory(bytes.data(), bytes.size()), 1);
  const kiln::IoBuffer<float> input(first.model(), 4);
  std::iota(input.data(), input.data() + input.size(), 1.0F);
  first.start({input});
  kiln::Session second = std::move(first);
  EXPECT_THAT([&] { (void)second.output<float>(0); }, fails_with(KILN_INVALID_ARGUMENT, "until `wait`"));
  second.wait();
  EXPECT_THAT(copy_of(second.output<float>(0)), ElementsAre(1, 3, 6, 10));
}

TEST(Wrapper, ThrowsForMistakesAndStaysUsable) {
  EXPECT_THAT([] { kiln::Model("missing.kiln"); }, fails_with(KILN_IO_ERROR, "missing.kiln"));
  kiln::Session session{kiln::Model(SCAN)};
  std::array<int32_t, 4> integers = {};
  EXPECT_THAT([&] { session.run({integers}); }, fails_with(KILN_INVALID_ARGUMENT, "another type"));
  EXPECT_THAT([&] { session.run({numbers}, {integers}); }, fails_with(KILN_INVALID_ARGUMENT, "another type"));
  EXPECT_THAT([&] { session.run({std::vector<float>(3)}); }, fails_with(KILN_INVALID_ARGUMENT, "bytes"));
  EXPECT_THAT([&] { session.run({numbers, numbers}); }, fails_with(KILN_INVALID_ARGUMENT, "no input 1"));
  EXPECT_THAT([&] { session.set_input_shape(0, {5}); }, fails_with(KILN_INVALID_ARGUMENT, "5"));

  session.set_input_shape(0, {4});
  session.run({numbers});
  EXPECT_THAT([&] { (void)session.output<int32_t>(0); }, fails_with(KILN_INVALID_ARGUMENT, "another type"));
  EXPECT_THAT([&] { (void)session.output<float>(1); }, fails_with(KILN_INVALID_ARGUMENT, "no output 1"));
  EXPECT_EQ(session.output<float>(0)[3], 10);
}

}  // namespace
