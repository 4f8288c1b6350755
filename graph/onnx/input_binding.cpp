#include "graph/onnx/input_binding.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "ops/operators/checks.h"

namespace kiln {
namespace {

using Extents = std::vector<int64_t>;

/// For example "float32[batch,3,?,?]".
std::string describe(const ModelInput& input) {
  if (!input.shape) return to_string(input.type) + " of any shape";
  std::vector<std::string> dimensions;
  for (const auto& [extent, name] : *input.shape) {
    dimensions.push_back(extent ? std::to_string(*extent) : name.empty() ? "?" : name);
  }
  return fmt::format("{}[{}]", to_string(input.type), fmt::join(dimensions, ","));
}

/// For example "3" or "1..4".
std::string describe_sizes(const Expr& dimension) {
  const auto [least, greatest] = dimension.range();
  return least == greatest ? std::to_string(least) : fmt::format("{}..{}", least, greatest);
}

std::string describe_sizes(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(transformed(shape, [](const Expr& each) { return describe_sizes(each); }), ","));
}

Expr dimension_within(Range sizes) {
  if (sizes.is_point()) return sizes.min;
  return make_tensor({.name = "dimension", .type = int64, .range = sizes, .is_extent = true})[{}];
}

/// The dimension that is called so, or else the first of several.
std::optional<size_t> batch_axis(const std::vector<ModelInput::Dimension>& shape) {
  const auto named = std::ranges::find_if(shape, [](const ModelInput::Dimension& dimension) {
    return dimension.name.find("batch") != std::string::npos || dimension.name.find("Batch") != std::string::npos;
  });
  if (named != shape.end()) return named - shape.begin();
  return shape.size() > 1 ? std::optional<size_t>(0) : std::nullopt;
}

/// A guess that has the right form: a batch of one, and a common size for pictures.
std::string shape_remedy(const ModelInput& input) {
  Extents example = {1, 3, 640, 640};
  if (input.shape) {
    const std::vector<ModelInput::Dimension>& shape = *input.shape;
    const bool has_channels_second = shape.size() == 4 && shape[3].extent.value_or(640) > 4;
    example.clear();
    for (size_t d = 0; d < shape.size(); ++d)
      example.push_back(shape[d].extent.value_or(d == batch_axis(shape) ? 1 : d == 1 && has_channels_second ? 3 : 640));
  }
  return fmt::format("fix it with --shape {}:{}, using your own sizes", name_in_command(input.name),
                     fmt::join(example, "x"));
}

class Binder {
 public:
  Binder(const std::vector<ModelInput>& declared, const ImportOptions& options)
      : declared_(declared), options_(options), given_shapes_(declared.size()) {
    for (const ModelInput& input : declared) bound_.push_back({input.name, input.type});
  }

  void fix_shape(const std::string& name, const Extents& least, const Extents& greatest) {
    Shape shape;
    for (size_t d = 0; d < greatest.size(); ++d) shape.push_back(dimension_within({least.at(d), greatest[d]}));
    fix_shape(find(name, "--shape"), shape, "--shape");
  }

  void fix_value(const std::string& name, const Array& value) {
    const size_t position = find(name, "--const");
    bound_[position].constant = fitted(position, value, "--const");
    if (value.type() != declared_[position].type)
      note(fmt::format("--const gives '{}' as float64, so it is rounded", name));
  }

  void add_sample(const GivenInput& sample) {
    const size_t position = sample.name.empty() ? first_without_value() : find(sample.name, "--input");
    if (has_value(bound_[position])) {
      throw InputError(fmt::format("input '{}' is given twice", sample.name), "give it once, by --input or by --const");
    }
    bound_[position].sample = fitted(position, sample.value, "--input");
  }

  std::vector<BoundInput> finish() && {
    std::vector<ModelInput> batched = declared_;
    std::vector<std::string> notes;
    for (size_t position = 0; position < bound_.size(); ++position) {
      if (given_shapes_[position] || !assume_batch_of_one(batched[position])) continue;
      notes.push_back(fmt::format("input '{}' is {}, so its batch is taken as 1; --shape gives another",
                                  bound_[position].name, describe(declared_[position])));
    }
    for (size_t position = 0; position < bound_.size(); ++position) {
      BoundInput& input = bound_[position];
      input.shape = given_shapes_[position] ? *given_shapes_[position] : deduce_shape(batched[position]);
      try {
        check_shape(transformed(input.shape, [](const Expr& extent) { return extent.range().max; }));
      } catch (const InputError& error) {
        throw error.within(fmt::format("input '{}'", input.name));
      }
    }
    for (const std::string& text : notes) note(text);
    return std::move(bound_);
  }

 private:
  struct NamedExtent {
    Expr extent;
    std::string input;  ///< The one that fixed it.
  };

  static bool has_value(const BoundInput& input) { return input.constant || input.sample; }

  [[nodiscard]] std::string list_inputs() const {
    const auto entries = transformed(
        declared_, [](const ModelInput& input) { return fmt::format("'{}' ({})", input.name, describe(input)); });
    return entries.empty() ? "the model has no inputs" : fmt::format("the model takes {}", fmt::join(entries, ", "));
  }

  [[nodiscard]] size_t find(const std::string& name, std::string_view option) const {
    const auto found = std::ranges::find(declared_, name, &ModelInput::name);
    if (found == declared_.end())
      throw InputError(fmt::format("{} names '{}', which is not an input", option, name), list_inputs());
    return found - declared_.begin();
  }

  [[nodiscard]] size_t first_without_value() const {
    const auto found = std::ranges::find_if_not(bound_, has_value);
    if (found == bound_.end()) throw InputError("too many inputs are given", list_inputs());
    return found - bound_.begin();
  }

  void note(const std::string& text) const {
    if (options_.note) options_.note(text);
  }

  Array fitted(size_t position, Array value, std::string_view option) {
    const ModelInput& input = declared_[position];
    if (value.type() == float64 && input.type == float32) {
      const std::span<const double> reals = value.as<double>();
      value = Array::of_floats(value.shape(), {reals.begin(), reals.end()});
    }
    if (value.type() != input.type) {
      throw InputError(fmt::format("input '{}' is {}, but {} gives {}", input.name, describe(input), option,
                                   to_string(value.type())),
                       fmt::format("convert the tensor to {}", to_string(input.type)));
    }
    fix_shape(position, to_shape(value.shape()), option);
    return value;
  }

  /// A sample may have any size within a range that was given before. All else must be equal to that.
  static bool agrees(const Expr& earlier, const Expr& now, std::string_view option) {
    return option == "--input" ? earlier.range().contains(now.range()) : earlier.range() == now.range();
  }

  void fix_shape(size_t position, Shape shape, std::string_view option) {
    const ModelInput& input = declared_[position];
    std::optional<Shape>& given = given_shapes_[position];
    if (given) {
      if (std::ranges::equal(*given, shape, [&](const Expr& a, const Expr& b) { return agrees(a, b, option); })) return;
      throw InputError(fmt::format("input '{}' is {} by --shape, but {} gives {}", input.name, describe_sizes(*given),
                                   option, describe_sizes(shape)),
                       "leave out --shape, or make the two agree");
    }
    const auto allows = [](const ModelInput::Dimension& dimension, const Expr& extent) {
      return !dimension.extent || extent.is(*dimension.extent);
    };
    if (input.shape && !std::ranges::equal(*input.shape, shape, allows)) {
      throw InputError(
          fmt::format("input '{}' is {}, but {} gives {}", input.name, describe(input), option, describe_sizes(shape)),
          "transpose, reshape or resize it to match, or export the model again for the shape that you need");
    }
    for (size_t d = 0; input.shape && d < shape.size(); ++d)
      shape[d] = name_extent((*input.shape)[d].name, {shape[d], input.name}, option);
    given = std::move(shape);
  }

  /// Returns the dimension that has the name.
  Expr name_extent(const std::string& name, const NamedExtent& now, std::string_view option) {
    if (name.empty()) return now.extent;
    const NamedExtent& earlier = named_extents_.emplace(name, now).first->second;
    if (agrees(earlier.extent, now.extent, option)) return earlier.extent;
    throw InputError(fmt::format("the dimension '{}' is {} in input '{}', but {} in input '{}'", name,
                                 describe_sizes(earlier.extent), earlier.input, describe_sizes(now.extent), now.input),
                     "give it the same size everywhere");
  }

  /// Returns whether the input has a batch that nothing had fixed.
  bool assume_batch_of_one(ModelInput& input) {
    const std::optional<size_t> axis = input.shape ? batch_axis(*input.shape) : std::nullopt;
    if (!axis) return false;
    auto& [extent, name] = (*input.shape)[*axis];
    if (extent || named_extents_.contains(name)) return false;
    extent = 1;
    name_extent(name, {1, input.name}, "--shape");
    return true;
  }

  [[nodiscard]] Shape deduce_shape(const ModelInput& input) const {
    if (!input.shape)
      throw InputError(fmt::format("input '{}' has no declared shape", input.name), shape_remedy(input));
    Shape shape;
    for (const auto& [extent, name] : *input.shape) {
      if (!extent && !named_extents_.contains(name)) {
        const std::string label =
            name.empty() ? fmt::format("at position {}", shape.size()) : fmt::format("'{}'", name);
        throw InputError(
            fmt::format("input '{}' has an open dimension {}: it is {}", input.name, label, describe(input)),
            shape_remedy(input));
      }
      shape.push_back(extent ? Expr(*extent) : named_extents_.at(name).extent);
    }
    return shape;
  }

  const std::vector<ModelInput>& declared_;
  const ImportOptions& options_;
  std::vector<BoundInput> bound_;
  std::vector<std::optional<Shape>> given_shapes_;
  std::map<std::string, NamedExtent> named_extents_;
};

}  // namespace

std::vector<BoundInput> bind_inputs(const std::vector<ModelInput>& declared, const ImportOptions& options) {
  Binder binder(declared, options);
  for (const auto& [name, shape] : options.shapes) {
    const auto least = options.least_shapes.find(name);
    binder.fix_shape(name, least == options.least_shapes.end() ? shape : least->second, shape);
  }
  for (const auto& [name, value] : options.constants) binder.fix_value(name, value);
  // Named samples go first, so that the others fill the inputs that are left.
  std::vector<GivenInput> samples = options.samples;
  std::ranges::stable_partition(samples, [](const GivenInput& sample) { return !sample.name.empty(); });
  for (const GivenInput& sample : samples) binder.add_sample(sample);
  return std::move(binder).finish();
}

}  // namespace kiln
