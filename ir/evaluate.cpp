#include <algorithm>
#include <cmath>

#include "ir/arithmetic.h"
#include "ir/interpreter.h"
#include "ir/routine.h"
#include "ir/tape.h"
#include "ir/traversal.h"
#include "support/error.h"

namespace kiln {
namespace {

constexpr int64_t batch_points = 256;

std::vector<int64_t> actual(const Shape& shape, const Memory& memory) {
  Tape tape(shape, 1);
  tape.run(1, memory);
  return transformed(shape, [&](const Expr& extent) { return tape.row(extent)->integer; });
}

/// Calls `consume(first, count)` after running the tape on each batch of a box's points, in row-major order.
void sweep(Tape& tape, const Index& axes, const std::vector<int64_t>& extents, const Memory& memory,
           const std::function<void(int64_t, int64_t)>& consume) {
  int64_t total = 1;
  for (const int64_t extent : extents) ensure(!__builtin_mul_overflow(total, extent, &total), "too many points");
  for (int64_t first = 0; first < total; first += batch_points) {
    const int64_t count = std::min(batch_points, total - first);
    int64_t period = 1;  // How many points in a row share this axis's value.
    for (size_t dimension = axes.size(); dimension-- > 0; period *= extents[dimension]) {
      Scalar* row = tape.row(axes[dimension]);
      if (row == nullptr) continue;
      int64_t value = first / period % extents[dimension];
      int64_t left = period - first % period;
      for (int64_t i = 0; i < count; ++i) {
        row[i].integer = value;
        if (--left > 0) continue;
        left = period;
        value = value + 1 == extents[dimension] ? 0 : value + 1;
      }
    }
    tape.run(static_cast<size_t>(count), memory);
    consume(first, count);
  }
}

Array evaluate_map(const Tensor& tensor, const Memory& memory) {
  const Stage& stage = tensor.stage();
  const Type type = tensor.type();
  Array result(type, actual(tensor.shape(), memory));
  Tape tape({stage.value}, batch_points);
  const Scalar* values = tape.row(stage.value);
  std::byte* base = result.bytes().data();
  sweep(tape, stage.axes, result.shape(), memory, [&](int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; ++i) write_scalar(base + (first + i) * type.bytes(), type, values[i]);
  });
  return result;
}

Scalar accumulate(Combiner combiner, Type type, Scalar total, Scalar element) {
  if (type.is_float() && std::isnan(element.real)) return element;
  // Float totals are kept in double, so that the oracle's own rounding is negligible.
  const Type wide = type.is_float() ? float64 : type;
  switch (combiner) {
    case Combiner::sum: return calculate(Op::add, wide, total, element);
    case Combiner::product: return calculate(Op::multiply, wide, total, element);
    default: return calculate(combiner == Combiner::min ? Op::min : Op::max, wide, total, element);
  }
}

Array evaluate_reduction(const Tensor& tensor, const Memory& memory) {
  const Reduction& reduction = tensor.reduction();
  const Type type = tensor.type();
  Array result(type, actual(tensor.shape(), memory));
  const std::vector<int64_t> reduced = actual(reduction.extents, memory);
  const int64_t terms = element_count(reduced);

  Index axes = tensor.stage().axes;
  axes.insert(axes.end(), reduction.axes.begin(), reduction.axes.end());
  std::vector<int64_t> extents = result.shape();
  extents.insert(extents.end(), reduced.begin(), reduced.end());

  const Expr value = predicate_loads(tensor.stage().value, reduction.where);
  Tape tape({value, reduction.where}, batch_points);
  const Scalar* values = tape.row(value);
  const Scalar* counted = tape.row(reduction.where);
  std::vector<Scalar> totals(result.size(), identity(reduction.combiner, type).node().value);
  sweep(tape, axes, extents, memory, [&](int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      Scalar& total = totals[(first + i) / terms];
      if (counted[i].integer != 0) total = accumulate(reduction.combiner, type, total, values[i]);
    }
  });
  for (size_t i = 0; i < totals.size(); ++i) write_scalar(&result.bytes()[i * type.bytes()], type, totals[i]);
  return result;
}

/// Interprets the kernels that the routine has for a plain CPU.
Array evaluate_routine(const Tensor& tensor, const Memory& memory) {
  const Routine& routine = tensor.routine();
  Arrays own;
  std::vector<Tensor> operands;
  for (const Tensor& operand : routine.operands)
    own.emplace(operands.emplace_back(placeholder_for(operand)), evaluate_map(operand, memory));
  const auto array_of = [&](const Tensor& parameter) {
    if (const auto known = memory.find(parameter); known != memory.end()) return known->second.elements;
    const auto [entry, is_new] = own.try_emplace(parameter);
    if (is_new) entry->second = Array(parameter.type(), actual(parameter.shape(), memory));
    return entry->second;
  };
  const Tensor result = placeholder_for(tensor);
  Knobs defaults;
  for (const Kernel& kernel : routine.build(Target{}, operands, result, defaults)) {
    std::vector<Array> arguments;
    std::ranges::transform(kernel.parameters, std::back_inserter(arguments), array_of);
    interpret(kernel, arguments);
  }
  return array_of(result);
}

}  // namespace

Array evaluate(const Tensor& tensor, const Arrays& known) {
  Memory memory;
  for (const Tensor& next : network_of({tensor}, [&](const Tensor& leaf) { return known.contains(leaf); })) {
    if (const auto given = known.find(next); given != known.end()) {
      ensure(given->second.type() == next.type() && given->second.shape().size() == next.rank(),
             "an array does not fit its tensor");
      memory[next].elements = given->second;
    } else {
      const auto method =
          next.is_routine() ? evaluate_routine : (next.is_reduction() ? evaluate_reduction : evaluate_map);
      Array elements = method(next, memory);
      memory[next].elements = std::move(elements);
    }
  }
  return memory.at(tensor).elements;
}

}  // namespace kiln
