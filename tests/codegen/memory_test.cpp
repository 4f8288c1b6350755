// Every form of index under every form of predicate.
#include <gtest/gtest.h>

#include "tests/codegen/batch.h"

namespace kiln {
namespace {

/// One kernel that loads and stores through each form of index, under `predicate(task)`.
Kernel accesses(Type type, int64_t lanes, const std::function<Expr(const Expr&)>& predicate) {
  const Expr task = axis("task", 4);
  const Tensor source = placeholder("source", type, {lanes * 10 + 4});
  Kernel kernel{.parameters = {source}, .task = task, .tasks = 4};
  const Expr backwards = task + lanes * 3;
  const Expr scrambled = ramp(task, 5, lanes) % 7;
  std::vector<Stmt> body;
  for (const Expr& index :
       {ramp(task, 1, lanes), ramp(task, 2, lanes), ramp(backwards, -1, lanes), ramp(backwards, -3, lanes),
        ramp(task, 9, lanes), ramp(1, task, lanes), broadcast(task, lanes), scrambled}) {
    const Tensor gathered = placeholder("gathered", type, {lanes * 4});
    const Tensor scattered = placeholder("scattered", type, source.shape());
    body.push_back(store_lanes(gathered, task * lanes, load(source, {index}, predicate(task))));
    body.push_back(make(Store{scattered, {index}, load_lanes(source, task, lanes), predicate(task)}));
    kernel.parameters.insert(kernel.parameters.end(), {gathered, scattered});
  }
  kernel.body = block(body);
  return kernel;
}

void expect_right_accesses(const std::function<Expr(const Expr& task, int64_t lanes)>& predicate) {
  Batch batch;
  for (const auto& [type, lanes] : std::vector<std::pair<Type, int64_t>>{{float32, 1},
                                                                         {float32, 2},
                                                                         {float32, 8},
                                                                         {float32, 12},
                                                                         {float32, 19},
                                                                         {int64, 3},
                                                                         {boolean, 5},
                                                                         {int16, 4}}) {
    batch.add(accesses(type, lanes, [&, lanes = lanes](const Expr& task) { return predicate(task, lanes); }));
  }
  batch.expect_agreement_with_interpreter();
}

TEST(Memory, WithoutPredicate) {
  expect_right_accesses([](const Expr&, int64_t) { return truth(true); });
}

TEST(Memory, UnderOnePredicateForAllLanes) {
  expect_right_accesses([](const Expr& task, int64_t) { return equal(task % 2, 1); });
}

TEST(Memory, UnderMask) {
  expect_right_accesses([](const Expr& task, int64_t lanes) { return ramp(task, 1, lanes) % 3 < 2; });
}

/// A page of floats between two pages that fault.
class FencedPage {
 public:
  FencedPage() { mprotect(floats().data(), bytes_, PROT_READ | PROT_WRITE); }
  FencedPage(const FencedPage&) = delete;
  FencedPage& operator=(const FencedPage&) = delete;
  ~FencedPage() { munmap(mapping_, 3 * bytes_); }

  [[nodiscard]] std::span<float> floats() const {
    const size_t count = bytes_ / sizeof(float);
    return {static_cast<float*>(mapping_) + count, count};
  }

 private:
  size_t bytes_ = getpagesize();
  void* mapping_ = mmap(nullptr, 3 * bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

TEST(Memory, TouchesNothingBeyondItsLanes) {
  const FencedPage page;
  const int64_t size = std::ssize(page.floats());
  const Tensor x = placeholder("x", float32, {size});
  const Expr task = axis("task", 2);
  std::vector<Stmt> body;
  const auto increment = [&](const Expr& index, const Expr& predicate) {
    body.push_back(make(Store{x, {index}, load(x, {index}, predicate) + 1, predicate}));
  };
  for (const int64_t lanes : {3, 8, 13, 20}) {
    for (const int64_t stride : {1, 2, -1, -3, 7}) {
      const int64_t reach = (lanes - 1) * std::abs(stride);
      const Expr at_either_end = task * (size - 1 - reach) + (stride < 0 ? reach : 0);
      increment(ramp(at_either_end, stride, lanes), truth(true));
      const Expr straddling = ramp(task * size - stride, stride, lanes);
      increment(straddling, 0 <= straddling && straddling < size);
    }
    increment(ramp(task * size, 1, lanes), task < 1);
  }
  body.push_back(make(Prefetch{x, {task * size - 1}}));
  const Kernel kernel{"edges", {x}, task, 2, block(body)};

  const Array expected(float32, {size});
  interpret(kernel, {expected});
  for (const Target& target : runnable_targets()) {
    std::ranges::fill(page.floats(), 0.0f);
    CompiledKernels({kernel}, target).run(kernel, {page.floats().data()}, 0, 2);
    EXPECT_TRUE(std::ranges::equal(page.floats(), expected.as<float>())) << target.name;
  }
}

}  // namespace
}  // namespace kiln
