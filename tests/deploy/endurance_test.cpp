// What an application that runs for months needs of the runtime.

#include <gtest/gtest.h>
#include <kiln.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <memory>
#include <thread>
#include <vector>

namespace {

using Model = std::unique_ptr<kiln_model, decltype(&kiln_model_free)>;
using Bytes = std::vector<char>;

void check(kiln_status status) {
  if (status != KILN_OK) throw std::runtime_error(kiln_last_error());
}

Model load(const char* path) {
  kiln_model* model = nullptr;
  check(kiln_model_load(path, &model));
  return {model, kiln_model_free};
}

/// A session of a model that has one input, with its buffers.
class Client {
 public:
  Client(const Model& model, int threads) : picture_(kiln_model_input(model.get(), 0)->bytes / sizeof(float)) {
    // Four discs, for the detector to find.
    const auto from_centre = [](size_t position) { return static_cast<double>(position % 64) - 32; };
    for (size_t i = 0; i < picture_.size(); ++i)
      picture_[i] = std::hypot(from_centre(i), from_centre(i / 128)) < 16 ? 1.0f : 0.2f;
    for (size_t index = 0; index < kiln_model_output_count(model.get()); ++index) {
      Bytes& buffer = buffers_.emplace_back(kiln_model_output(model.get(), index)->bytes);
      outputs_.push_back({buffer.data(), buffer.size()});
    }
    kiln_session* session = nullptr;
    check(kiln_session_create(model.get(), threads, &session));
    session_.reset(session);
  }

  void run(bool is_started = false) {
    const kiln_input input = {picture_.data(), picture_.size() * sizeof(float)};
    check((is_started ? kiln_session_start : kiln_session_run)(session_.get(), &input, 1, outputs_.data(),
                                                               outputs_.size()));
    if (is_started) check(kiln_session_wait(session_.get()));
  }

  Bytes first_output(bool is_started = false) {
    run(is_started);
    const kiln_tensor_info* output = kiln_session_output(session_.get(), 0);
    const auto* data = static_cast<const char*>(output->data);
    return {data, data + output->bytes};
  }

 private:
  std::vector<float> picture_;
  std::vector<Bytes> buffers_;
  std::vector<kiln_output> outputs_;
  std::unique_ptr<kiln_session, decltype(&kiln_session_free)> session_{nullptr, kiln_session_free};
};

int64_t entries_in(const char* folder) { return std::distance(std::filesystem::directory_iterator(folder), {}); }

int64_t heap_in_use() {
#if __GLIBC_PREREQ(2, 33)
  return static_cast<int64_t>(mallinfo2().uordblks);
#else
  return mallinfo().uordblks;
#endif
}

struct Resources {
  int64_t heap_bytes = heap_in_use();
  int64_t mapped_bytes = 0;
  int64_t descriptors = entries_in("/proc/self/fd");

  Resources() {
    std::ifstream("/proc/self/statm") >> mapped_bytes;
    mapped_bytes *= sysconf(_SC_PAGESIZE);
  }
};

/// The allowances are less than the smallest allocation, or a page, for each repetition.
void expect_flat(int repetitions, const auto& work) {
  for (int warm_up = 0; warm_up < 10; ++warm_up) work();
  const Resources before;
  for (int repetition = 0; repetition < repetitions; ++repetition) work();
  const Resources after;
  EXPECT_LT(after.heap_bytes - before.heap_bytes, 16'000);
  EXPECT_LT(after.mapped_bytes - before.mapped_bytes, 1 << 20);
  EXPECT_EQ(after.descriptors, before.descriptors);
}

TEST(Endurance, EightThreadsShareAModel) {
  const Model model = load(DETECTOR);
  const Bytes expected = Client(model, 1).first_output();
  ASSERT_FALSE(expected.empty());
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Client client(model, 3);
      for (int run = 0; run < 50; ++run) EXPECT_EQ(client.first_output(run % 2 == 1), expected);
    });
  }
}

TEST(Endurance, AHundredThousandRunsTakeNoMoreThanTheFirst) {
  Client client(load(SMALL_MODULE), 2);
  expect_flat(100'000, [&] { client.run(); });
}

TEST(Endurance, AThousandLoadsLeaveNothingBehind) {
  expect_flat(1'000, [] { Client(load(DETECTOR), 2).run(); });
}

TEST(Endurance, AnIdleSessionTakesUnderAHundredthOfACore) {
  Client client(load(DETECTOR), 4);
  client.run();
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(2));
  EXPECT_LT(std::clock() - before, 2 * CLOCKS_PER_SEC / 100);
}

}  // namespace
