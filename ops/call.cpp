#include "ops/call.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "ir/printer.h"
#include "ir/traversal.h"
#include "ops/extents.h"
#include "ops/operators/checks.h"

namespace kiln {
namespace {

/// What `type` would have to be; nothing if it is allowed.
std::optional<std::string_view> violation(Types allowed, Type type) {
  const auto unless = [](bool holds, std::string_view need) { return holds ? std::nullopt : std::optional(need); };
  switch (allowed) {
    case Types::any: return std::nullopt;
    case Types::numbers: return unless(!type.is_bool(), "numbers");
    case Types::signed_numbers: return unless(type.is_float() || type.is_signed(), "signed numbers");
    case Types::floats: return unless(type.is_float(), "floats");
    case Types::integers: return unless(type.is_integer(), "integers");
    case Types::indices: return unless(type == int32 || type == int64, "int32 or int64");
  }
  fail_internally("unknown set of types");
}

std::string_view kind_of(const Attribute& attribute) {
  constexpr auto kinds = std::to_array<std::string_view>(
      {"an integer", "a float", "a string", "a list of integers", "a list of floats", "a list of strings", "a tensor"});
  return kinds.at(attribute.index());
}

}  // namespace

Call::Call(int64_t opset, std::vector<Tensor> inputs, Attributes attributes, std::vector<bool> outputs,
           Knowledge& knowledge, LoopMaker make_loop)
    : opset_(opset),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      outputs_(std::move(outputs)),
      knowledge_(&knowledge),
      make_loop_(std::move(make_loop)),
      inputs_read_(inputs_.size()) {}

bool Call::has_input(size_t position) const { return position < inputs_.size() && inputs_[position].defined(); }

Tensor Call::input(size_t position, Types allowed) {
  expect(has_input(position), "input {} is missing", position);
  inputs_read_[position] = true;
  const Tensor& value = inputs_[position];
  if (const auto need = violation(allowed, value.type())) {
    throw InputError(fmt::format("input {} is {}, but must hold {}", position, describe(value), *need),
                     "cast it before this node");
  }
  return value;
}

Tensor Call::input(size_t position, Type type) {
  Tensor value = input(position);
  expect(value.type() == type, "input {} is {}, but must be {}", position, to_string(value.type()), to_string(type));
  return value;
}

Type Call::declared_type(size_t position) {
  const Type type = input(position).type();
  return half_inputs_.contains(position) ? float16 : type;
}

std::vector<Tensor> Call::inputs(Types allowed) {
  std::vector<Tensor> values = {input(0, allowed)};
  while (values.size() < inputs_.size()) values.push_back(input(values.size(), values[0].type()));
  return values;
}

Expr Call::scalar_input(size_t position, Type type) {
  const Tensor value = input(position, type);
  expect(volume(value.shape()).is(1), "input {} is {}, but must be a scalar", position, describe(value));
  return knowledge_->element(value, Index(value.rank(), 0));
}

std::vector<Expr> Call::list_input(size_t position) {
  constexpr int64_t most_entries = 4096;  // Each becomes an expression. Only Split has more than a tensor has axes.
  const Tensor value = input(position, Types::indices);
  expect(value.rank() <= 1, "input {} is {}, but must be a list", position, describe(value));
  // A slice of one index is empty if its start is out of range, which the compiler cannot always rule out.
  const bool is_taken_as_one = value.element_capacity() == 1 && knowledge_->source(value) != Source::given_settings;
  if (is_taken_as_one) expect(*this, equal(volume(value.shape()), 1), "input {} is empty", position);
  const int64_t length = is_taken_as_one ? 1 : fixed_extent(volume(value.shape()));
  expect(length <= most_entries, "input {} is {}, and the limit for a list is {}", position, describe(value),
         most_entries);
  std::vector<Expr> elements;
  elements.reserve(length);
  for (int64_t k = 0; k < length; ++k) {
    elements.push_back(widened(knowledge_->element(value, Index(value.rank(), k))));
  }
  return elements;
}

void Call::prefer_constant(size_t position) const {
  const Tensor& value = inputs_[position];
  if (knowledge_->source(value) != Source::given_settings) return;
  // What depends only on run-time extents is bounded already.
  for (int64_t k = 0; k < value.element_capacity(); ++k) {
    if (reads_data(knowledge_->element(value, unflatten(k, value.shape())))) throw ValueNeeded(position);
  }
}

bool Call::is_within(size_t position, const Index& index, const Expr& limit) const {
  const Tensor& value = inputs_[position];
  return value.range().min >= 0 && is_provable(knowledge_->ceiling(value, index) < limit);
}

bool Call::repeats_along(size_t position, size_t axis) const {
  return knowledge_->repeats_along(inputs_[position], axis);
}

const Array* Call::known_input(size_t position) const {
  return has_input(position) ? knowledge_->constant(inputs_[position]) : nullptr;
}

Array Call::constant_input(size_t position, Types allowed) {
  const Tensor value = input(position, allowed);
  if (const Array* elements = known_input(position)) return *elements;
  if (value.element_capacity() == 0) return {value.type(), value.capacity()};
  throw ValueNeeded(position);
}

Integers Call::integers_input(size_t position) {
  const Tensor value = input(position);
  expect(value.rank() <= 1, "input {} is {}, but must be a list", position, describe(value));
  return constant_input(position, Types::indices).integers();
}

std::optional<Integers> Call::attribute_or_input(std::string_view name, size_t position, int64_t input_since) {
  if (opset_ < input_since) return optional_attribute<Integers>(name);
  return has_input(position) ? std::optional(integers_input(position)) : std::nullopt;
}

std::optional<std::vector<Expr>> Call::attribute_or_list(std::string_view name, size_t position, int64_t input_since) {
  if (opset_ >= input_since) return has_input(position) ? std::optional(list_input(position)) : std::nullopt;
  const std::optional<Integers> list = optional_attribute<Integers>(name);
  return list ? std::optional(to_shape(*list)) : std::nullopt;
}

const Attribute* Call::read_attribute(std::string_view name, const Attribute& example) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) return nullptr;
  attributes_read_.emplace(name);
  const Attribute& value = found->second;
  if (const auto* error = std::get_if<InputError>(&value)) throw error->within(fmt::format("attribute '{}'", name));
  expect(value.index() == example.index(), "attribute '{}' is {}, but must be {}", name, kind_of(value),
         kind_of(example));
  return &value;
}

InputError Call::missing_attribute(std::string_view name) {
  return malformed(fmt::format("attribute '{}' is missing", name));
}

bool Call::flag(std::string_view name, bool fallback) {
  const int64_t value = attribute(name, fallback ? 1 : 0);
  expect(value == 0 || value == 1, "attribute '{}' is {}, but must be 0 or 1", name, value);
  return value == 1;
}

std::string_view Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string value = attribute(name, std::string(*choices.begin()));
  if (const auto* found = std::ranges::find(choices, value); found != choices.end()) return *found;
  std::string list;
  for (const std::string_view choice : choices) list += fmt::format("{}{}", list.empty() ? "" : ", ", choice);
  throw InputError(fmt::format("attribute '{}' is '{}'", name, value), "it must be one of " + list);
}

Tensor Call::apply(const Primitive& primitive) {
  Tensor result = define(primitive);
  definition_.primitives.emplace(result, primitive);
  return result;
}

void Call::require(const Expr& holds, std::string cause, std::string remedy) {
  if (!is_provable(holds)) definition_.requirements.push_back({holds, std::move(cause), std::move(remedy)});
}

void Call::promise_below(const Tensor& output, const std::function<Expr(const Index&)>& limit) {
  const auto ceiling = [&](const Index& i) { return limit(i) - 1; };
  definition_.ceilings.emplace(output, compute(output.shape(), ceiling, "ceiling"));
}

Definition Call::finish(std::vector<Tensor> outputs) && {
  const std::string remedy = "export the model without it; docs/operators.md lists what is supported";
  for (const auto& [name, value] : attributes_) {
    if (!attributes_read_.contains(name)) throw InputError(fmt::format("unexpected attribute '{}'", name), remedy);
  }
  for (size_t position = 0; position < inputs_.size(); ++position) {
    if (has_input(position) && !inputs_read_[position]) {
      throw InputError(fmt::format("unexpected input {}", position), remedy);
    }
  }
  for (size_t position = outputs.size(); position < outputs_.size(); ++position) {
    if (has_output(position)) throw InputError(fmt::format("unexpected output {}", position), remedy);
  }
  outputs.resize(std::min(outputs.size(), outputs_.size()));
  definition_.half_outputs = half_results_.value_or(half_inputs_.contains(0) ? outputs.size() : 0);
  definition_.outputs = std::move(outputs);
  return std::move(definition_);
}

}  // namespace kiln
