#include "tests/support/trial.h"

#include <algorithm>

#include "ir/arithmetic.h"
#include "ir/printer.h"
#include "ir/traversal.h"
#include "tests/support/arrays.h"

namespace kiln::test {
namespace {

Array filled(Type type, const Extents& shape, const std::function<int64_t()>& next) {
  const Array array(type, shape);
  for (int64_t i = 0; i < array.size(); ++i) {
    write_scalar(&array.bytes()[i * type.bytes()], type, convert(integer_scalar(next()), int64, type));
  }
  return array;
}

/// Memory that holds no element: a value that no small sum gives, so that stray reads and writes both show.
Array unused_memory(Type type, int64_t size) {
  return filled(type, {size}, [] { return 1'000'003; });
}

}  // namespace

Array small_integers(Type type, const Extents& shape, Random& random) {
  return filled(type, shape, [&] { return random.between(-3, 3); });
}

Arrays with_random_inputs(const Tensor& output, Random& random, Arrays known) {
  for (const Tensor& tensor : network_of({output})) {
    if (!tensor.is_placeholder() || known.contains(tensor)) continue;
    Extents shape;
    for (const Expr& extent : tensor.shape()) {
      shape.push_back(evaluate(compute({}, [&](const Index&) { return extent; }), known).integers()[0]);
    }
    known.emplace(tensor, small_integers(tensor.type(), shape, random));
  }
  return known;
}

Trial::Trial(const Tensor& output, const Arrays& inputs, const Layouts& layouts)
    : Trial(output, evaluate(output, inputs), inputs, layouts) {}

Trial::Trial(const Tensor& output, const Array& expected, const Arrays& inputs, const Layouts& layouts)
    : computation_{.output = output} {
  expected_ = bind(output, expected, layouts.of(output));
  for (const Tensor& input : network_of({output}, [&](const Tensor& leaf) { return inputs.contains(leaf); })) {
    if (inputs.contains(input)) inputs_.push_back(bind(input, inputs.at(input), layouts.of(input)));
  }
}

Array Trial::bind(const Tensor& tensor, const Array& elements, Layout layout) {
  const Tensor buffer = buffer_for(tensor, tensor.name(), layout.elements(tensor));
  computation_.parameters.push_back(buffer);
  computation_.bindings[tensor] = {buffer, [=](const Index& index) { return layout.offset(index, tensor.shape()); }};

  const Shape shape = to_shape(elements.shape());
  const Shape& room = layout.is_dense ? shape : tensor.shape();
  const Array offsets = evaluate(compute(shape, [&](const Index& i) { return layout.offset(i, room); }), {});
  const Array memory = unused_memory(tensor.type(), buffer.capacity(0));
  const int64_t bytes = tensor.type().bytes();
  for (int64_t i = 0; i < elements.size(); ++i) {
    std::copy_n(&elements.bytes()[i * bytes], bytes, &memory.bytes()[offsets.as<int64_t>()[i] * bytes]);
  }
  return memory;
}

testing::AssertionResult Trial::is_passed_by(const Kernel& kernel, const Runner& run) const {
  std::vector<Array> arguments = inputs_;
  arguments.insert(arguments.begin(), unused_memory(expected_.type(), expected_.size()));
  testing::AssertionResult result = testing::AssertionFailure();
  try {
    run(kernel, arguments);
    result = is_close(arguments[0], expected_, tolerance_);
  } catch (const InternalError& error) {
    result << error.what();
  }
  return result ? result : result << '\n' << print_stages(computation_.output) << to_string(kernel).substr(0, 4000);
}

OrRefusal<Kernel> Trial::lower_checking_passes(const std::string& name) const {
  bool is_right = true;  // Once one pass is wrong, the later ones have nothing to add.
  return lower(name, computation_, [&](std::string_view pass, const Kernel& kernel) {
    if (!is_right) return;
    const testing::AssertionResult result = is_passed_by(kernel);
    EXPECT_TRUE(result) << "after " << pass;
    is_right = result;
  });
}

}  // namespace kiln::test
