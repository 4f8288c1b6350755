#include "ops/routines/sorting/argsort.h"

#include "ir/interpreter.h"
#include "passes/lower.h"
#include "tests/codegen/run_compiled.h"
#include "tests/gpu/harness/batch.h"
#include "tests/routines/harness.h"
#include "tests/routines/stable_order.h"

namespace kiln::test {
namespace {

/// No operator has uneven segments, so these tests run the routine's kernels themselves.
class Argsort : public BackEndTest {
 protected:
  void check(Type type, const std::vector<int64_t>& lengths, Direction direction) {
    std::vector<int64_t> offsets = {0};
    for (const int64_t length : lengths) offsets.push_back(offsets.back() + length);
    const std::vector<double> values = awkward_values(random_, offsets.back(), 500, type.is_float() ? 30 : 0);
    std::vector<int64_t> expected;
    for (size_t s = 0; s < lengths.size(); ++s) {
      const auto order =
          stable_order(std::span(values).subspan(offsets[s], lengths[s]), direction == Direction::descending);
      expected.insert(expected.end(), order.begin(), order.end());
    }
    EXPECT_TRUE(
        is_close(sorted(array_of(type, {offsets.back()}, values), integers(offsets), direction), integers(expected)));
  }

  /// Many lengths from 0 to `most`.
  std::vector<int64_t> uneven(int64_t count, int64_t most) {
    std::vector<int64_t> lengths(count);
    for (int64_t& length : lengths) length = random_.between(0, most);
    return lengths;
  }

  /// Each of a device's kernels is built on its own, so it gets fewer merges.
  static int64_t most() { return std::min<int64_t>(longest(), GetParam() == BackEnd::device ? 9'000 : 200'000); }

 private:
  static Array sorted(const Array& values, const Array& offsets, Direction direction) {
    const Tensor x = placeholder("x", values.type(), to_shape(values.shape()));
    const Tensor starts = placeholder("starts", int64, to_shape(offsets.shape()));
    const Tensor order = argsort(x, starts, direction);
    Arrays memory = {{x, values}, {starts, offsets}};
    if (GetParam() == BackEnd::evaluator) return evaluate(order, memory);

    const Tensor result = placeholder_for(order);
    Knobs defaults;
    for (const Kernel& work_group : order.routine().build(target(), order.routine().operands, result, defaults)) {
      Computation computation{.output = order, .routine_kernel = work_group};
      std::vector<Array> arguments;
      for (const Tensor& tensor : work_group.parameters) {
        computation.parameters.push_back(
            computation.bindings.emplace(tensor, dense_binding(tensor)).first->second.buffer);
        arguments.push_back(memory.try_emplace(tensor, tensor.type(), tensor.capacity()).first->second);
      }
      arguments = run(std::get<Kernel>(lower(work_group.name, computation)), arguments);
      for (size_t i = 0; i < arguments.size(); ++i) memory[work_group.parameters[i]] = arguments[i];
    }
    return memory.at(result);
  }

  static std::vector<Array> run(const Kernel& kernel, const std::vector<Array>& arguments) {
    if (GetParam() == BackEnd::device) {
      GpuBatch batch;
      batch.add(kernel, arguments);
      return batch.run().front();
    }
    GetParam() == BackEnd::interpreter ? interpret(kernel, arguments) : run_compiled(kernel, target(), arguments);
    return arguments;
  }

  Random random_{seeds(1)[0]};
};
INSTANTIATE_TEST_SUITE_P(, Argsort,
                         testing::Values(BackEnd::evaluator, BackEnd::interpreter, BackEnd::host, BackEnd::device),
                         testing::PrintToStringParamName());

TEST_P(Argsort, SortsOneHugeSegmentAmongTinyOnes) {
  std::vector<int64_t> lengths = uneven(std::min<int64_t>(most() / 4, 5'000), 3);
  lengths[lengths.size() / 3] = most();
  check(float32, lengths, Direction::descending);
}

TEST_P(Argsort, SortsSegmentsThatStartAndEndAnywhere) {
  std::vector<int64_t> lengths = {0, 0, 8192, 0, 1, 511, 31, 33, 32};
  for (const int64_t length : uneven(12, std::min<int64_t>(most() / 8, 20'000))) lengths.push_back(length);
  lengths.push_back(0);
  check(int64, lengths, Direction::ascending);
}

TEST_P(Argsort, SortsOneElement) { check(int8, {0, 1, 0}, Direction::ascending); }

}  // namespace
}  // namespace kiln::test
