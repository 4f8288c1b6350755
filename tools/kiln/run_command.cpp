// `kiln run`: once, on each of several files, or on each frame of standard input.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <set>
#include <system_error>

#include "driver/inputs/conversion.h"
#include "driver/run/raw_frames.h"
#include "support/files.h"
#include "support/text.h"
#include "tools/common/json_lines.h"
#include "tools/common/outputs.h"
#include "tools/kiln/boxes.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/top.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

bool is_picture_file(const fs::path& path) { return has_picture({{"", path}}); }

/// Its pictures, if it has any. Data sets keep their labels beside those.
std::vector<fs::path> samples_in(const fs::path& folder) {
  std::vector<fs::path> all = SampleFiles::in(folder, "--input").files;
  std::vector<fs::path> pictures;
  std::ranges::copy_if(all, std::back_inserter(pictures), is_picture_file);
  if (pictures.empty()) return all;
  if (pictures.size() < all.size()) {
    std::cerr << fmt::format("note: {}: leaving out {} that are no PNG or JPEG\n", printable(folder.string()),
                             counted(std::ssize(all) - std::ssize(pictures), "file"));
  }
  return pictures;
}

/// A file for each run. None if the arguments are the inputs of one run.
std::vector<fs::path> files_in_turn(const Arguments& arguments) {
  const std::vector<std::string>& given = arguments.inputs.files;
  const auto is_folder = [](const std::string& path) {
    std::error_code ignored;
    return fs::is_directory(path, ignored);
  };
  // A pattern such as *.jpg may match one file.
  const size_t least = arguments.model.camera.draws_boxes && is_folder(arguments.drawing) ? 1 : 2;
  if (std::ranges::none_of(given, is_folder) &&
      (given.size() < least || !std::ranges::all_of(given, is_picture_file) || input_count(arguments.model) != 1))
    return {};
  std::vector<fs::path> files;
  for (const std::string& path : given)
    std::ranges::copy(is_folder(path) ? samples_in(path) : std::vector<fs::path>{path}, std::back_inserter(files));
  return files;
}

/// What one run was given.
struct Sample {
  std::string title;       ///< Empty for a command's only run, as is the next.
  std::string short_name;  ///< For the files that it makes.
  nlohmann::ordered_json record = nlohmann::ordered_json::object();
  std::optional<Scene> scene;
};

/// Prints, draws and saves what the options ask for.
class Presenter {
 public:
  Presenter(const Arguments& arguments, const runtime::Plan& plan, bool is_series)
      : arguments_(arguments),
        camera_(arguments.model.camera),
        labels_(camera_.labels.empty() ? plan.labels : camera_.labels),
        has_boxes_(camera_.draws_boxes || is_detector(plan)),
        saves_(arguments.has_output_folder || (!is_series && !arguments.json)) {
    if (is_detector(plan)) {
      refuse_what_is_compiled_in(plan);
    } else {
      boxes_.outputs = {camera_.box_outputs, camera_.box_format.value_or(BoxFormat::xyxy),
                        camera_.are_fractions.value_or(false)};
    }
    if (!camera_.detection) boxes_.least_score = camera_.least_score;
    if (camera_.least_score && !has_boxes_) throw no_effect("--min-score", "without --boxes or --detect");
    if (!camera_.labels.empty() && !has_boxes_ && arguments.top == 0)
      throw no_effect("--labels", "without --boxes, --detect or --top");
    const auto is_named = [&](const runtime::Port& port) {
      return std::ranges::count(port.shape, std::ssize(labels_)) > 0;
    };
    if (!camera_.labels.empty() && !has_boxes_ && std::ranges::none_of(plan.outputs, is_named)) {
      throw InputError(
          fmt::format("--labels: no output has {}, one for each name", counted(std::ssize(labels_), "element")),
          "give a name for every class, with the background if the model has one");
    }
    if (!saves_ && !has_boxes_ && arguments.top == 0 && !arguments.json)
      throw UsageError("nothing would be kept of these runs", "add --json, --top N, --detect or --output-dir DIR");
    if (has_boxes_ && plan.frame && !is_detector(plan))
      throw InputError("--boxes: the module takes a frame, but was compiled without --detect",
                       "compile it again with that");
  }

  [[nodiscard]] bool has_boxes() const { return has_boxes_; }

  void present(Sample sample, const runtime::Plan& plan, const std::vector<HostTensor>& outputs) const {
    const bool is_text = !arguments_.json;
    if (is_text && !sample.title.empty()) std::cout << printable(sample.title) << '\n';
    if (saves_)
      save_outputs(outputs, plan, arguments_.output_folder / sample.short_name, is_text ? std::cout : std::cerr);
    if (arguments_.top > 0 && is_text) print_top(plan, outputs, arguments_.top, labels_);
    if (arguments_.top > 0 && !is_text) sample.record["top"] = top_json(plan, outputs);
    if (has_boxes_) present_boxes(sample, plan, outputs);
    if (is_text) {
      std::cout << (sample.title.empty() ? "" : "\n") << std::flush;
      return;
    }
    if (!has_boxes_ && arguments_.top == 0) sample.record["outputs"] = outputs_json(plan, outputs);
    print_json_line(sample.record, std::cout);
  }

 private:
  void refuse_what_is_compiled_in(const runtime::Plan& plan) const {
    if (camera_.detection) return;
    if (const std::string option = camera_.box_layout_option(); !option.empty())
      refuse_for_module(option, arguments_.model.path);
    const bool has_raw_head = *runtime::find_value(plan.metadata, detect_key) != name_of(DetectorHead::model);
    if (has_raw_head && !plan.labels.empty() && labels_.size() != plan.labels.size()) {
      throw InputError(
          fmt::format("--labels: the module has {} class(es), but {} are named", plan.labels.size(), labels_.size()),
          "give a name for each class that `kiln inspect` shows");
    }
    const std::string* least = runtime::find_value(plan.metadata, least_score_key);
    if (camera_.least_score && least != nullptr && *camera_.least_score < std::strtod(least->c_str(), nullptr)) {
      throw no_effect("--min-score", fmt::format("below the {} that the module was compiled with", printable(*least)),
                      "compile it again with the lower score");
    }
  }

  [[nodiscard]] nlohmann::ordered_json top_json(const runtime::Plan& plan,
                                                const std::vector<HostTensor>& outputs) const {
    nlohmann::ordered_json all;
    for (size_t index = 0; index < outputs.size(); ++index) {
      const Array output = to_array(outputs[index]);
      nlohmann::ordered_json& list = all[plan.outputs[index].name] = nlohmann::ordered_json::array();
      for (const auto& [position, value] : largest_elements(output, arguments_.top)) {
        list.push_back({{"index", position}, {"value", single_json(value)}});
        if (output.size() == std::ssize(labels_)) list.back()["label"] = label_of(position, labels_);
      }
    }
    return all;
  }

  void present_boxes(Sample& sample, const runtime::Plan& plan, const std::vector<HostTensor>& outputs) const {
    std::vector<NamedOutput> named(outputs.size());
    for (size_t index = 0; index < outputs.size(); ++index)
      named[index] = {plan.outputs[index].name, to_array(outputs[index])};
    const std::vector<Detection> detections = find_boxes(named, boxes_, sample.scene);
    if (!camera_.labels.empty() && !detections.empty() && !detections.front().category)
      throw InputError("--labels: the boxes have no classes", "name them in --box-outputs, or leave it out");
    if (arguments_.json) {
      sample.record["boxes"] = boxes_json(detections, labels_);
    } else {
      std::cout << (sample.title.empty() ? "\n" : "");
      print_boxes(detections, labels_, std::cout);
    }
    if (!camera_.draws_boxes) return;
    fs::path drawing = arguments_.drawing;
    if (!sample.short_name.empty()) {
      make_directory(drawing);
      drawing /= sample.short_name + ".png";
    }
    Picture& picture = sample.scene.value().picture;
    draw_boxes(picture, detections, labels_);
    write_picture(drawing, picture);
    report_written(drawing, "the picture with these boxes");
  }

  const Arguments& arguments_;
  const CameraArguments& camera_;
  std::vector<std::string> labels_;
  bool has_boxes_;
  bool saves_;
  BoxOptions boxes_;
};

void run_on(Sample sample, std::vector<GivenTensor> given, const std::vector<ExpectedInput>& expected,
            autotune::Runnable& model, const Presenter& presenter, const Arguments& arguments) {
  if (presenter.has_boxes())
    sample.scene = find_scene(given, expected, options_for_files(arguments.model, arguments.inputs));
  if (arguments.model.camera.draws_boxes && !sample.scene)
    throw UsageError("--boxes needs one picture to draw on",
                     "give exactly one of a run's inputs as a PNG or JPEG file");
  const MissingInputs missing = arguments.synthetic ? MissingInputs::synthesize : MissingInputs::refuse;
  const runtime::Plan& plan = model.plan();
  presenter.present(std::move(sample), plan, model.evaluate(match_inputs(plan.inputs, std::move(given), missing)));
}

/// Their stems, unless those would collide.
std::vector<std::string> short_names(const std::vector<fs::path>& files, const Arguments& arguments) {
  auto names = transformed(files, [](const fs::path& file) { return file.stem().string(); });
  if (std::set(names.begin(), names.end()).size() < names.size()) {
    for (size_t index = 0; index < names.size(); ++index) names[index] = fmt::format("{}_{}", index, names[index]);
  }
  if (!arguments.model.camera.draws_boxes) return names;
  std::error_code ignored;
  const auto is_beside = [&](const fs::path& file) {
    return fs::equivalent(fs::absolute(file).parent_path(), arguments.drawing, ignored);
  };
  if (is_named_as_picture(arguments.drawing) || std::ranges::any_of(files, is_beside))
    throw UsageError("--boxes: several pictures need a folder for their drawings", "name one that holds none of them");
  return names;
}

void run_files(const std::vector<fs::path>& files, const Arguments& arguments) {
  const std::vector<std::string> names = short_names(files, arguments);
  ModelArgument argument = arguments.model;
  const auto load_for = [&](const fs::path& file) {
    return load(argument, {{file.string()}, arguments.inputs.picture});
  };
  auto [model, given] = load_for(files.front());
  argument.is_quiet = true;
  std::vector<ExpectedInput> expected = expected_inputs(argument, *model);
  const Presenter presenter(arguments, model->plan(), true);
  const auto shapes_of = [](const std::vector<GivenTensor>& tensors) {
    return transformed(tensors, [](const GivenTensor& each) { return each.tensor.shape; });
  };
  for (size_t index = 0; index < files.size(); ++index) {
    const fs::path& file = files[index];
    if (index > 0) {
      const auto before = shapes_of(given);
      given = read_inputs({{"", file}}, options_for_files(argument, arguments.inputs), [&] { return expected; });
      // What an ONNX model leaves open was fixed for the earlier file.
      if (shapes_of(given) != before && !is_module(argument.path) && argument.shapes.empty() && !argument.camera.frame)
        model = load_for(file).model;
    }
    run_on({file.string(), names[index], {{"input", file.string()}}}, given, expected, *model, presenter, arguments);
  }
}

void run_frames(const Arguments& arguments) {
  if (arguments.model.camera.draws_boxes)
    throw UsageError("--boxes draws only on PNG and JPEG files",
                     "leave it out: a module with --detect prints its boxes");
  if (arguments.synthetic) throw no_effect("--synthetic", "with frames on standard input");
  const auto model = load(arguments.model, {{}, arguments.inputs.picture}).model;
  const Presenter presenter(arguments, model->plan(), true);
  for_each_raw_frame(model->plan(), [&](int64_t number, std::vector<HostTensor> inputs) {
    presenter.present({fmt::format("frame {}", number), std::to_string(number), {{"frame", number}}}, model->plan(),
                      model->evaluate(std::move(inputs)));
  });
}

}  // namespace

void run_command(const Arguments& arguments) {
  if (names_standard_input(arguments.inputs.files)) {
    run_frames(arguments);
  } else if (const std::vector<fs::path> files = files_in_turn(arguments); !files.empty()) {
    run_files(files, arguments);
  } else {
    keep_sources(arguments.model, arguments.inputs, "--boxes", arguments.drawing);
    auto [model, given] = load(arguments.model, arguments.inputs);
    const Presenter presenter(arguments, model->plan(), false);
    Sample sample;
    if (arguments.inputs.files.size() == 1 && !given.empty()) sample.record["input"] = given.front().source;
    const auto expected =
        presenter.has_boxes() ? expected_inputs(arguments.model, *model) : std::vector<ExpectedInput>();
    run_on(std::move(sample), std::move(given), expected, *model, presenter, arguments);
  }
}

}  // namespace kiln::cli
