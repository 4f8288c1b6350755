#include "tests/driver/random_model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "tests/support/arrays.h"

namespace kiln::test {
namespace {

using Names = std::vector<std::string>;

struct Value {
  std::string name;
  Extents shape;

  [[nodiscard]] int64_t rank() const { return std::ssize(shape); }
};

std::string list(const Extents& numbers) { return fmt::format("[{}]", fmt::join(numbers, ",")); }

class Generator {
 public:
  Generator(Random& random, bool has_extents) : random_(random), has_extents_(has_extents) {}

  RandomModel generate() && {
    Extents shape = {has_extents_ ? random_.pick({2, 3, 7}) : random_.pick({1, 1, 2}),
                     random_.pick({1, 3, 4, 8, 16, 18})};
    for (int64_t d = random_.pick({1, 2, 2, 2}); d > 0; --d) shape.push_back(random_.pick({1, 4, 5, 6, 9, 12}));
    snippet_.inputs.emplace_back("x", random_floats(shape, 0));
    values_.push_back({"x", shape});
    if (has_extents_) cut_along(Value(values_.back()), 0);

    constexpr std::array steps = {&Generator::convolve,    &Generator::convolve,    &Generator::convolve,
                                  &Generator::pool,        &Generator::activate,    &Generator::scale,
                                  &Generator::combine,     &Generator::combine,     &Generator::split,
                                  &Generator::concatenate, &Generator::concatenate, &Generator::slice,
                                  &Generator::reshape,     &Generator::transpose,   &Generator::pad,
                                  &Generator::enlarge,     &Generator::reduce,      &Generator::multiply};
    constexpr std::array run_time_steps = {&Generator::cut, &Generator::cut, &Generator::rank, &Generator::accumulate};
    for (int64_t count = random_.between(2, 12); count > 0; --count) {
      const Value operand = random_.one_in(3) ? random_.pick(values_) : values_.back();
      if (has_extents_ && random_.one_in(3)) {
        (this->*run_time_steps[random_.below(run_time_steps.size())])(operand);
      } else {
        (this->*steps[random_.below(steps.size())])(operand);
      }
    }

    Names outputs;
    for (const Value& value : values_) {
      if (std::ranges::count(outputs, value.name) > 0) continue;
      if (!used_.contains(value.name) || random_.one_in(10)) outputs.push_back(value.name);
    }
    return {snippet_, fmt::format("{}", fmt::join(outputs, " "))};
  }

 private:
  /// Adds a node, unless its result is too large or the importer, which works out its shape, refuses it.
  void add(const std::string& operation, const Names& operands, size_t results = 1) {
    Names names;
    while (names.size() < results) names.push_back(fmt::format("v{}", values_.size() + names.size()));
    Snippet longer = snippet_;
    longer.nodes += fmt::format("{} = {}({})\n", fmt::join(names, ", "), operation, fmt::join(operands, ", "));
    Graph graph;
    if (!input_error_of([&] { graph = longer.graph(fmt::format("{}", fmt::join(names, " "))); }).empty()) return;
    if (const int64_t size = graph.outputs[0].value.element_capacity(); size == 0 || size > 8000) return;
    snippet_ = longer;
    used_.insert(operands.begin(), operands.end());
    for (const Port& port : graph.outputs) values_.push_back({port.name, port.value.capacity()});
  }

  std::string constant(const Array& elements) {
    return snippet_.initializers.emplace_back(fmt::format("c{}", snippet_.initializers.size()), elements).first;
  }

  /// Scaled so that a sum of `terms` stays near 1. Now and then they are known only at run time.
  std::string weights(const Extents& shape, int64_t terms = 1) {
    const Array elements = random_floats(shape, static_cast<uint32_t>(random_.below(1000)));
    for (float& element : elements.as<float>()) element *= 1.5f / std::sqrt(static_cast<float>(terms));
    if (!random_.one_in(6)) return constant(elements);
    return snippet_.inputs.emplace_back(fmt::format("x{}", snippet_.inputs.size()), elements).first;
  }

  Extents numbers(int64_t count, const Extents& choices) {
    Extents chosen(count);
    for (int64_t& number : chosen) number = random_.pick(choices);
    return chosen;
  }

  int64_t axis_of(const Value& x) { return x.rank() > 1 && random_.one_in(2) ? 1 : random_.between(0, x.rank() - 1); }

  Value partner(const std::function<bool(const Extents&)>& fits) {
    std::vector<Value> candidates = values_;
    std::erase_if(candidates, [&](const Value& value) { return !fits(value.shape); });
    return random_.pick(candidates);
  }

  /// Often one that keeps the image's size, which lets later nodes add and concatenate.
  std::string window(const Extents& taps) {
    Extents pads;
    for (size_t i = 0; i < 2 * taps.size(); ++i) pads.push_back(taps[i % taps.size()] / 2);
    const bool keeps_size = !random_.one_in(3);
    for (int64_t& pad : pads) pad = keeps_size ? pad : random_.between(0, pad);
    const Extents strides = numbers(std::ssize(taps), {1, keeps_size ? 1 : 2});
    return fmt::format("kernel_shape={}, pads={}, strides={}", list(taps), list(pads), list(strides));
  }

  void convolve(const Value& x) {
    if (x.rank() < 3) return;
    const int64_t channels = x.shape[1];
    const int64_t groups = random_.pick({1, 1, 1, channels, std::gcd(channels, int64_t{2})});
    const int64_t filters = random_.one_in(2) ? channels : groups * (groups > 2 ? 1 : random_.pick({1, 4, 7, 16}));
    const Extents taps(x.rank() - 2, random_.pick({1, 3}));
    Extents shape = {filters, channels / groups};
    shape.insert(shape.end(), taps.begin(), taps.end());
    Names operands = {x.name, weights(shape, element_count(shape) / filters)};
    if (random_.one_in(2)) operands.push_back(weights({filters}));
    add(fmt::format("Conv<group={}, {}>", groups, window(taps)), operands);
    if (random_.one_in(3)) scale(Value(values_.back()));
  }

  void pool(const Value& x) {
    if (x.rank() < 3) return;
    const auto kind = random_.pick<std::string>({"MaxPool", "AveragePool"});
    add(fmt::format("{}<{}>", kind, window(numbers(x.rank() - 2, {1, 2, 3, 3}))), {x.name});
  }

  void activate(const Value& x) {
    add(random_.pick<std::string>({"Relu", "Sigmoid", "Tanh", "Neg", "HardSwish", "Identity"}), {x.name});
  }

  void scale(const Value& x) {
    Extents shape(x.rank(), 1);
    const int64_t along = axis_of(x);
    shape[along] = x.shape[along];
    add(random_.pick<std::string>({"Mul", "Mul", "Add", "Sub"}),
        random_.shuffled<std::string>({x.name, weights(shape)}));
  }

  void combine(const Value& x) {
    const Value other = partner([&](const Extents& shape) {
      return std::ranges::equal(shape, x.shape, [](int64_t a, int64_t b) { return a == b || a == 1 || b == 1; });
    });
    add(random_.pick<std::string>({"Add", "Add", "Sub", "Max"}), {x.name, other.name});
  }

  void concatenate(const Value& x) {
    const int64_t along = axis_of(x);
    const auto fits = [&](Extents shape) {
      if (std::ssize(shape) == x.rank()) shape[along] = x.shape[along];
      return shape == x.shape;
    };
    Names operands = {x.name};
    for (int64_t more = random_.between(1, 3); more > 0; --more) {
      operands.push_back(random_.one_in(8) ? weights(x.shape) : partner(fits).name);
    }
    add(fmt::format("Concat<axis={}>", along), random_.shuffled(operands));
  }

  void split(const Value& x) {
    const int64_t along = axis_of(x);
    if (x.shape[along] == 1) return;
    const int64_t first = random_.one_in(2) ? x.shape[along] / 2 : random_.between(1, x.shape[along] - 1);
    add(fmt::format("Split<axis={}>", along), {x.name, constant(integers({first, x.shape[along] - first}))}, 2);
  }

  void slice(const Value& x) {
    const int64_t along = axis_of(x);
    const int64_t start = random_.between(0, x.shape[along] - 1);
    const int64_t step = random_.pick({1, 1, 2, -1});
    const int64_t end = step < 0 ? -1000 : random_.between(start + 1, x.shape[along]);
    Names operands = {x.name};
    for (const int64_t number : {start, end, along, step}) operands.push_back(constant(integers({number})));
    add("Slice", operands);
  }

  void reshape(const Value& x) {
    Extents shape = x.shape;
    const int64_t along = axis_of(x);
    if (random_.one_in(3)) {
      shape = random_.shuffled(shape);
    } else if (along + 1 < x.rank() && (x.rank() > 4 || random_.one_in(2))) {
      shape[along + 1] *= shape[along];
      shape.erase(shape.begin() + along);
    } else {
      const int64_t factor = std::gcd(shape[along], random_.pick({2, 3, 4}));
      shape[along] /= factor;
      shape.insert(shape.begin() + along, factor);
    }
    if (has_extents_) shape[random_.one_in(2) ? 0 : random_.below(shape.size())] = -1;
    add("Reshape", {x.name, constant(integers(shape))});
  }

  void transpose(const Value& x) {
    Extents order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    add(fmt::format("Transpose<perm={}>", list(random_.shuffled(order))), {x.name});
  }

  void pad(const Value& x) {
    const auto mode = random_.pick<std::string>({"constant", "constant", "edge", "reflect"});
    add(fmt::format(R"(Pad<mode="{}">)", mode), {x.name, constant(integers(numbers(2 * x.rank(), {0, 0, 0, 1}))),
                                                 constant(floats({}, {random_.pick<double>({0, 0.5})}))});
  }

  void enlarge(const Value& x) {
    const Extents factors = numbers(x.rank(), {1, 1, 2});
    Extents shape = x.shape;
    for (size_t d = 0; d < shape.size(); ++d) shape[d] *= factors[d];
    if (random_.one_in(2)) {
      add("Tile", {x.name, constant(integers(factors))});
    } else {
      add("Resize", {x.name, "", "", constant(integers(shape))});
    }
  }

  void reduce(const Value& x) {
    const int64_t along = axis_of(x);
    if (random_.one_in(3)) {
      add(fmt::format("Softmax<axis={}>", along), {x.name});
      return;
    }
    const Extents axes = along + 1 < x.rank() && random_.one_in(2) ? Extents{along, x.rank() - 1} : Extents{along};
    const int keeps_rank = x.rank() < 3 || !random_.one_in(3) ? 1 : 0;
    const auto kind = random_.pick<std::string>({"ReduceMean", "ReduceMax"});
    add(fmt::format("{}<axes={}, keepdims={}>", kind, list(axes), keeps_rank), {x.name});
  }

  void multiply(const Value& x) {
    const int64_t depth = x.shape.back();
    if (x.rank() < 2 || random_.one_in(2)) {
      add("MatMul", {x.name, weights({depth, random_.pick({1, 5, depth, 20})}, depth)});
      return;
    }
    // Attention's product of a value with a transposition of one.
    Extents order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[order.size() - 2], order.back());
    add(fmt::format("Transpose<perm={}>", list(order)), {x.name});
    add("MatMul", random_.shuffled<std::string>({x.name, values_.back().name}));
    add("Softsign", {values_.back().name});
  }

  void cut_along(const Value& x, int64_t along) {
    const std::string length = fmt::format("n{}", snippet_.inputs.size());
    snippet_.inputs.emplace_back(length, integers({x.shape[along]}));
    add("Slice", {x.name, constant(integers({0})), length, constant(integers({along}))});
  }

  void cut(const Value& x) { cut_along(x, axis_of(x)); }

  /// Only the values are used, because rounding may swap the indices of close ones.
  void rank(const Value& x) {
    const int64_t along = axis_of(x);
    const size_t before = values_.size();
    add(fmt::format("TopK<axis={}>", along), {x.name, constant(integers({random_.between(1, x.shape[along])}))}, 2);
    if (values_.size() > before) values_.back() = values_[before];
  }

  void accumulate(const Value& x) { add("CumSum", {x.name, constant(Array::of_integers({}, {axis_of(x)}))}); }

  Random& random_;
  bool has_extents_;
  Snippet snippet_{.opset = 17};
  std::vector<Value> values_;
  std::set<std::string> used_;
};

}  // namespace

RandomModel random_model(Random& random) { return Generator(random, false).generate(); }

RandomModel random_model_with_extents(Random& random) { return Generator(random, true).generate(); }

}  // namespace kiln::test
