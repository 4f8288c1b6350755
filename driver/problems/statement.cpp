#include "driver/problems/statement.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>

#include "driver/inputs/conversion.h"
#include "driver/problems/catalogue.h"
#include "graph/limits.h"
#include "ir/byte_operations.h"
#include "ir/printer.h"
#include "ops/operator_table.h"

namespace kiln::problems {
namespace {

template <typename Element>
void fill(const Array& array, const std::function<double(int64_t)>& value) {
  int64_t position = 0;
  for (Element& element : array.as<Element>()) element = static_cast<Element>(value(position++));
}

}  // namespace

Statement::Statement(const std::string& problem, const ImportOptions& options)
    : settings_(problem),
      constants_(options.constants),
      call_(newest_opset, {}, {}, {true}, builder_),
      work_{settings_.type()} {
  try {
    find_entry(settings_.op()).state(*this);
    if (!constants_.empty()) {
      throw InputError(fmt::format("--const: there is no input '{}'", constants_.begin()->first),
                       fmt::format("the others are {}", fmt::join(inputs_, ", ")));
    }
  } catch (const InputError& error) {
    throw error.within(problem);
  }
  graph_ = std::move(builder_).finish();
}

Work Statement::work(std::optional<double> beta) const {
  Work work = work_;
  if (traits_.contains("beta") && beta.value_or(settings_.real("beta")) == 0) work.read_bytes -= work.written_bytes;
  return work;
}

Array Statement::make_up(const Port& input) const {
  const Type type = input.value.type();
  const auto& shape_noise = traits_.at(input.name).make_up;
  // The standard fixes this generator's sequence, but not a distribution's.
  std::mt19937 generator(static_cast<uint32_t>(std::ranges::find(inputs_, input.name) - inputs_.begin()));
  const auto value = [&](int64_t position) {
    const double noise = static_cast<double>(generator()) * 0x1p-31 - 1;
    return shape_noise ? shape_noise(position, noise) : noise * (type.is_float() ? 1 : 1000);
  };
  Array array(type, input.value.capacity());
  if (type == float32) fill<float>(array, value);
  if (type == float64) fill<double>(array, value);
  if (is_byte(type)) std::ranges::generate(array.as<uint8_t>(), [&] { return static_cast<uint8_t>(generator()); });
  if (type == int32) fill<int32_t>(array, value);
  if (type == int64) fill<int64_t>(array, value);
  return array;
}

Tensor Statement::input(const std::string& name, const Integers& shape, InputTraits traits) {
  const Tensor value = placeholder(name, traits.type.value_or(work_.type), to_shape(shape));
  traits_[name] = std::move(traits);
  work_.read_bytes += bytes_used(name, value);
  work_.distinct_bytes += bytes_used(name, value);
  check_memory_of_run(static_cast<uint64_t>(work_.distinct_bytes));

  const auto given = constants_.extract(name);
  if (given.empty()) {
    inputs_.push_back(name);
    return builder_.add_input(name, value);
  }
  const Array& elements = given.mapped();
  if (elements.type() != value.type() || elements.shape() != shape) {
    throw InputError(fmt::format("--const: '{}' is {}, but the file holds {}{}", name, describe(value),
                                 to_string(elements.type()), to_string(elements.shape())),
                     "save it with that type and shape");
  }
  return builder_.add_constant(elements);
}

Type Statement::sum_type() const { return is_byte(work_.type) ? int32 : work_.type; }

Expr Statement::scalar(const std::string& name) {
  const double value = settings_.real(name);
  if (settings_.is_given(name) && constants_.contains(name))
    throw InputError(fmt::format("{} is also given by --const", name), "keep one of them");
  if (sum_type() == int32 && (value != std::trunc(value) || std::abs(value) > INT32_MAX))
    throw InputError(fmt::format("{} is {}, but bytes are summed in int32", name, value),
                     "give a whole number that fits");
  return input(name, {}, {[value](int64_t, double) { return value; }, 0, sum_type()})[{}];
}

void Statement::output(const std::string& name, const Tensor& result) {
  add_output(name, result, std::nullopt);
  // Little of a capacity may be used.
  if (!result.has_fixed_shape()) return;
  work_.written_bytes = bytes_used(name, result);
  work_.distinct_bytes += work_.written_bytes;
  check_memory_of_run(static_cast<uint64_t>(work_.distinct_bytes));
}

void Statement::update(const std::string& name, const Tensor& result) {
  const auto input = std::ranges::find(inputs_, name);
  add_output(name, result, input == inputs_.end() ? std::nullopt : std::optional<size_t>(input - inputs_.begin()));
  work_.written_bytes = bytes_used(name, result);
}

void Statement::count_flops(const Integers& factors) {
  work_.flops = 1;
  for (const int64_t factor : factors) work_.flops *= static_cast<double>(factor);
}

void Statement::add_output(const std::string& name, const Tensor& result, std::optional<size_t> updated_input) {
  const Definition definition = std::move(call_).finish({result});
  builder_.add_output(name, builder_.add(definition, {name, settings_.op()}).front(), updated_input);
}

double Statement::bytes_used(const std::string& name, const Tensor& tensor) const {
  const double share = traits_.contains(name) ? traits_.at(name).share_used : 1;
  return share * static_cast<double>(tensor.element_capacity() * tensor.type().bytes());
}

std::vector<GivenTensor> complete_inputs(const Statement& statement, std::vector<GivenTensor> given,
                                         MissingInputs missing) {
  const Graph& graph = statement.graph();
  auto unnamed = std::ranges::count(given, "", &GivenTensor::name);
  bool is_beta_zero = false;
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const Port& input = graph.inputs[index];
    if (std::ranges::count(given, input.name, &GivenTensor::name) > 0) {
      if (input.value.rank() == 0 && statement.settings().is_given(input.name))
        throw UsageError(fmt::format("{} is given as a key and by --input", input.name), "keep one of them");
      continue;
    }
    if (input.value.rank() > 0 && unnamed-- > 0) continue;
    if (input.name == "beta") is_beta_zero = statement.settings().real("beta") == 0;
    // With beta = 0 the updated array is not read, unless it is syrk's, whose other triangle is kept.
    const bool is_unread =
        is_beta_zero && graph.outputs.front().updated_input == index && statement.is_used_whole(input);
    if (input.value.rank() == 0 || is_unread || missing == MissingInputs::synthesize)
      given.push_back({input.name, "the problem", to_tensor(statement.make_up(input))});
  }
  return given;
}

}  // namespace kiln::problems
