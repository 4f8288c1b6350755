#include "tools/kiln/compare_command.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>
#include <vector>

#include "driver/inputs/conversion.h"
#include "quantize/labels.h"
#include "support/text.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/quantize_command.h"
#include "tools/kiln/stage_progress.h"

namespace kiln::cli {
namespace {

using quantize::Comparison;
using quantize::OutputError;
using quantize::Share;

/// Runs a model on samples. An ONNX file is compiled again when their shapes change.
class ComparedModel {
 public:
  explicit ComparedModel(ModelArgument model) : argument_(std::move(model)) {}

  std::vector<NamedOutput> run(const std::filesystem::path& file, const PictureOptions& picture) {
    const InputArguments inputs{{file.string()}, picture};
    if (!model_) {
      model_ = load(argument_, inputs).model;
      expected_ = expected_inputs(argument_, *model_);
      argument_.is_quiet = true;
    }
    std::vector<GivenTensor> given = read_inputs({{"", file}}, picture, [&] { return expected_; });
    const auto shapes = transformed(given, [](const GivenTensor& each) { return each.tensor.shape; });
    if (!shapes_.empty() && shapes != shapes_ && !is_module(argument_.path)) model_ = load(argument_, inputs).model;
    shapes_ = shapes;
    const runtime::Plan& plan = model_->plan();
    std::vector<NamedOutput> outputs;
    for (const HostTensor& output :
         model_->evaluate(match_inputs(plan.inputs, std::move(given), MissingInputs::refuse)))
      outputs.push_back({plan.outputs[outputs.size()].name, to_array(output)});
    return outputs;
  }

 private:
  ModelArgument argument_;
  std::unique_ptr<autotune::Runnable> model_;
  std::vector<ExpectedInput> expected_;
  std::vector<std::vector<int64_t>> shapes_;
};

std::string percentage_of(Share share) {
  if (share.whole == 0) return "there are none";
  return fmt::format("{:.1f}% ({} of {})", 100 * static_cast<double>(share.part) / static_cast<double>(share.whole),
                     share.part, share.whole);
}

nlohmann::ordered_json json_of(const Comparison& comparison) {
  using Json = nlohmann::ordered_json;
  const auto pair = [](Share share) { return Json{{"count", share.part}, {"of", share.whole}}; };
  Json document = {{"samples", comparison.samples}, {"outputs", Json::array()}};
  for (const OutputError& error : comparison.outputs) {
    Json& output = document["outputs"].emplace_back(Json{{"name", printable(error.name)},
                                                         {"relative_error", error.relative()},
                                                         {"largest_error", error.largest},
                                                         {"same_shape", pair(error.same_shapes)}});
    if (error.same_classes.whole > 0) output["same_top_class"] = pair(error.same_classes);
  }
  if (comparison.has_boxes)
    document["matched_boxes"] = {{"a", pair(comparison.first_boxes)}, {"b", pair(comparison.second_boxes)}};
  if (comparison.first_right.whole > 0)
    document["top_1"] = {{"a", pair(comparison.first_right)}, {"b", pair(comparison.second_right)}};
  return document;
}

}  // namespace

ModelArgument plain_model(const ModelArgument& model, const std::filesystem::path& path) {
  return {.path = path,
          .shapes = model.shapes,
          .constants = model.constants,
          .outputs = model.outputs,
          .inputs = {.picture = model.inputs.picture},
          .camera = {.keeps_proportions = model.camera.keeps_proportions},
          .is_quiet = true};
}

Comparison compare_models(const ModelArgument& first, const ModelArgument& second, const SampleFiles& samples,
                          const CompareArguments& arguments) {
  std::map<std::string, int64_t> labels;
  if (arguments.labels) {
    labels = quantize::read_labels(*arguments.labels);
    for (const std::filesystem::path& file : samples.files) {
      if (labels.contains(file.filename())) continue;
      throw InputError(
          fmt::format("{}: it has no class for '{}'", arguments.labels->string(), file.filename().string()),
          "add a line such as cat.jpg,281, or take the file out of the folder");
    }
  }
  Comparison comparison{.rules = arguments.boxes};
  ComparedModel a(first);
  ComparedModel b(second);
  for (const std::filesystem::path& file : samples.files) {
    show_progress("comparing", comparison.samples, samples.files.size());
    const std::vector<NamedOutput> expected = a.run(file, samples.picture);
    const std::vector<NamedOutput> actual = b.run(file, samples.picture);
    try {
      comparison.add(expected, actual, arguments.labels ? std::optional(labels.at(file.filename())) : std::nullopt);
    } catch (const InputError& error) {
      throw error.within(file.string());
    }
  }
  show_progress("comparing", samples.files.size(), samples.files.size());
  return comparison;
}

void print_comparison(const Comparison& comparison, const std::string& first, const std::string& second,
                      std::ostream& out) {
  Table table({{"output"}, {"relative error", Table::Align::right}, {"largest", Table::Align::right}, {""}});
  for (const OutputError& error : comparison.outputs) {
    std::string remark = error.same_classes.whole > 0 ? "same top class: " + percentage_of(error.same_classes) : "";
    if (error.same_shapes.part < error.same_shapes.whole)
      remark = "where the shapes agree: " + percentage_of(error.same_shapes);
    const bool is_known = error.same_shapes.part > 0;
    table.add_row({error.name, is_known ? fmt::format("{:.3g}", error.relative()) : "-",
                   is_known ? fmt::format("{:.3g}", error.largest) : "-", remark});
  }
  // Two detectors may list the same boxes in another order, which makes their elements' errors meaningless.
  if (comparison.has_boxes) {
    out << fmt::format("boxes of {} that {} finds: {}\n", first, second, percentage_of(comparison.first_boxes))
        << fmt::format("boxes of {} that {} finds: {}\n", second, first, percentage_of(comparison.second_boxes))
        << "Element by element, where a change of order counts too:\n";
  }
  table.print(out);
  if (comparison.first_right.whole > 0) {
    out << fmt::format("top-1 of {}: {}\ntop-1 of {}: {}\n", first, percentage_of(comparison.first_right), second,
                       percentage_of(comparison.second_right));
  }
}

void compare_command(const CompareArguments& arguments, std::ostream& out) {
  const ModelArgument& given = arguments.model;
  ModelArgument first = plain_model(given, given.path);
  ModelArgument second = given;
  second.path = arguments.second.value_or(given.path);
  // What says which model it is serves whichever is an ONNX file.
  if (is_module(first.path) != is_module(second.path)) {
    ModelArgument& module = is_module(first.path) ? first : second;
    module.shapes.clear();
    module.constants.clear();
    module.outputs.clear();
  }
  if (names_problems(first) || names_problems(second))
    throw UsageError("a problem string has no samples to compare", "use `kiln verify`");
  if (!arguments.second && !given.precision && !given.is_int8 && !given.target && !given.runner &&
      given.log.path.empty() && !given.avoids_winograd)
    throw UsageError("there is nothing to compare the model with",
                     "name a second one, or give an option such as --precision fp16");

  SampleFiles samples = SampleFiles::in(arguments.data, "--data");
  // The labels may lie beside the samples.
  std::error_code ignored;
  std::erase_if(samples.files,
                [&](const auto& file) { return arguments.labels && equivalent(file, *arguments.labels, ignored); });
  if (samples.files.empty()) throw InputError("--data: the folder has only the labels", "add a file for each sample");
  if (!given.calibration || samples.has_pictures()) samples.picture = given.inputs.picture;
  second.inputs.files = {samples.files.front().string()};
  first.inputs.files = second.inputs.files;
  settle_camera(first);
  settle_camera(second);
  // Both must see the same pixels, even if only one has an export's metadata.
  first.camera.keeps_proportions = second.camera.keeps_proportions |= first.camera.keeps_proportions;
  quantize_if_asked(second);
  const Comparison comparison = compare_models(first, second, samples, arguments);
  if (arguments.json) {
    out << json_of(comparison).dump(2) << '\n';
    return;
  }
  out << counted(comparison.samples, "sample") << '\n';
  print_comparison(comparison, "A", "B", out);
}

}  // namespace kiln::cli
