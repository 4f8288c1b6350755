#include "tools/kiln/model_argument.h"

#include <fmt/format.h>

#include <fstream>
#include <iostream>
#include <set>

#include "driver/camera/add_camera.h"
#include "driver/inputs/conversion.h"
#include "driver/inputs/picture_format.h"
#include "driver/inputs/read_inputs.h"
#include "driver/metadata.h"
#include "driver/module_writer.h"
#include "driver/run/detection.h"
#include "driver/targets.h"
#include "graph/onnx/import.h"
#include "ir/target/named_targets.h"
#include "runtime/error.h"
#include "runtime/format.h"
#include "support/text.h"
#include "tools/common/bench_report.h"
#include "tools/kiln/calibration.h"

namespace kiln::cli {
namespace {

/// A dimension that has a range is open, except that a picture that is fitted takes all the room there is.
std::vector<int64_t> expected_shape(const std::vector<int64_t>& least, std::vector<int64_t> greatest,
                                    const PictureOptions& picture, bool keeps_proportions) {
  const bool has_own_size = picture.resize || picture.shorter_side || picture.crop;
  const bool is_fitted = picture.fit || (keeps_proportions && !has_own_size);
  for (size_t d = 0; d < greatest.size(); ++d) {
    if (least[d] != greatest[d] && !is_fitted) greatest[d] = ExpectedInput::open;
  }
  return greatest;
}

/// The inputs that the ONNX file declares, with `--shape` applied.
std::vector<ExpectedInput> onnx_inputs(const ModelArgument& model) {
  std::vector<ExpectedInput> inputs;
  if (problems::is_problem(model.path)) {
    const problems::Statement statement(model.path.string());
    for (const Port& port : statement.graph().inputs)
      inputs.push_back({port.name, to_element_type(port.value.type()), port.value.capacity()});
    return inputs;
  }
  for (const DeclaredInput& declared : declared_inputs(model.path)) {
    const auto fixed = std::ranges::find(model.shapes, declared.name, &NamedShape::name);
    inputs.push_back({declared.name, to_element_type(declared.type),
                      fixed == model.shapes.end() ? declared.shape
                                                  : expected_shape(fixed->least, fixed->shape, model.inputs.picture,
                                                                   model.camera.keeps_proportions)});
    inputs.back().keeps_proportions = model.camera.keeps_proportions;
  }
  return inputs;
}

/// Those that `--const` has not fixed.
std::vector<ExpectedInput> free_inputs(const ModelArgument& model, const CompileOptions& options) {
  std::vector<ExpectedInput> remaining = onnx_inputs(model);
  std::erase_if(remaining, [&](const ExpectedInput& input) { return options.import.constants.contains(input.name); });
  return remaining;
}

/// Marks the input that a frame replaces.
std::vector<ExpectedInput> with_frame(const ModelArgument& model, std::vector<ExpectedInput> inputs) {
  if (const std::optional<FrameOptions>& frame = model.camera.frame) {
    ExpectedInput& input = inputs[find_picture_input(inputs, frame->input, frame->picture.layout)];
    input.frame = {frame->encoding, frame->least_size.value_or(frame->size), frame->size};
    input.keeps_proportions |= frame->picture.fit != Fit::stretch;
  }
  return inputs;
}

std::vector<ExpectedInput> module_inputs(const ModelArgument& model, const runtime::Plan& plan) {
  const bool keeps_proportions =
      model.camera.keeps_proportions || is_detector(plan) || exported_detector(plan.metadata);
  auto inputs = transformed(plan.inputs, [&](const runtime::Port& port) {
    return ExpectedInput{port.name, port.type,
                         expected_shape(port.least_shape(), port.shape, model.inputs.picture, keeps_proportions),
                         std::nullopt, keeps_proportions};
  });
  if (const std::optional<abi::Frame>& frame = plan.frame) {
    const auto size_of = [&](const std::vector<int64_t>& shape) {
      return PictureSize{abi::frame_height(frame->encoding.format, shape[0]), shape[1]};
    };
    const runtime::Port& port = plan.inputs[frame->input];
    inputs[frame->input].frame = {frame->encoding, size_of(port.least_shape()), size_of(port.shape)};
    const std::string* fit = runtime::find_value(plan.metadata, fit_key);
    inputs[frame->input].keeps_proportions |= fit != nullptr && *fit != name_of(Fit::stretch);
  }
  return inputs;
}

std::vector<GivenTensor> read(const InputArguments& inputs, const ExpectedInputs& expected) {
  return read_inputs(transformed(inputs.files, parse_input_argument), inputs.picture, expected);
}

/// Null without `--runner`.
std::unique_ptr<autotune::Runner> connect(const ModelArgument& model, abi::Device api = abi::Device::cpu) {
  if (!model.runner) return nullptr;
  const auto warn = [](const std::string& line) { std::cerr << "warning: " << line << '\n'; };
  return std::make_unique<autotune::Runner>(*model.runner, autotune::RunnerOptions{api, model.device, warn});
}

LoadedModel load_module(const ModelArgument& model, const InputArguments& inputs) {
  refuse_compile_options(model);
  LoadedModel loaded;
  try {
    loaded.model = load(model, runtime::read_image(model.path));
  } catch (const runtime::Error& error) {
    throw error.within(model.path);
  }
  loaded.inputs = read(inputs, [&] { return module_inputs(model, loaded.model->plan()); });
  return loaded;
}

void adapt_to_problem(const ModelArgument& model, Target& target) {
  const auto refuse = [](const std::string& option) { return no_effect(option, "on a problem string"); };
  if (!model.shapes.empty()) throw refuse("--shape");
  if (!model.outputs.empty()) throw refuse("--outputs");
  if (!model.cpu_ops.empty()) throw refuse("--cpu-ops");
  if (const Precision precision = model.precision.value_or(Precision::fp32); precision != Precision::fp32)
    throw refuse(fmt::format("--precision {}", name_of(precision)));
  // There is nothing else for the GPU to do, so a device without float64 should refuse the module.
  if (target.gpu) target.gpu->has_float64 = true;
}

void refuse_gpu_options(const ModelArgument& model, const Target& target) {
  const std::string where = fmt::format("on the target {}, which has no GPU", target.name);
  const char* const remedy = "leave it out, or name a GPU target such as --target opencl";
  if (!model.cpu_ops.empty()) throw no_effect("--cpu-ops", where, remedy);
  if (!model.device.empty() && model.device != "cpu") throw no_effect("--device", where, remedy);
}

void check_precision(const ModelArgument& model, const Target& target) {
  constexpr int first_with_half = 53;
  const int architecture = target.gpu ? target.gpu->cuda_architecture : 0;
  if (model.precision == Precision::fp16 && 0 < architecture && architecture < first_with_half) {
    throw UsageError(fmt::format("--precision fp16: sm_{} has no half arithmetic", architecture),
                     "leave it out, or compile for sm_53 or later");
  }
  if (model.precision == Precision::bf16 && (target.gpu || !target.has_bf16_dot())) {
    throw UsageError("--precision bf16: the target has no bfloat16 dot product",
                     "use --precision fp16, or a CPU target with the feature avx512bf16 or bf16");
  }
  if (model.calibration && model.precision != Precision::fp16 && !model.is_int8)
    throw no_effect("--calibrate", "without --precision fp16 or int8");
}

void check_float32_nodes(const ModelArgument& model, const GroupedModel& grouped) {
  std::set<std::string> unknown(model.float32_nodes.begin(), model.float32_nodes.end());
  for (const GroupedGraph& block : grouped.blocks) {
    if (!unknown.empty() && block.storage.numerics.precision == Precision::fp32)
      throw no_effect("--keep-fp32", "without --precision fp16, bf16 or int8");
    for (const Node& node : block.graph.nodes) {
      for (const Origin& origin : node.origins) unknown.erase(origin.name);
    }
  }
  if (unknown.empty()) return;
  throw UsageError(fmt::format("--keep-fp32: the model computes no node named '{}'", *unknown.begin()),
                   "take a name from the message of the failed run, or from `kiln inspect`");
}

LoadedModel load_onnx(ModelArgument model, const InputArguments& inputs, MissingInputs missing) {
  CompileOptions options = compile_options(model);
  std::vector<GivenTensor> given = read_onnx_inputs(model, inputs, options, missing);
  std::unique_ptr<autotune::Runner> remote = connect(model, gpu_api(options.target));
  if (remote && model.log.device.empty()) model.log.device = remote->machine().device();
  if (remote && !model.states_threads()) options.target.cores = remote->machine().cores;
  runtime::Mapping image = module_image(compile_with_notes(model, options).contents);
  return {autotune::make_runnable(std::move(image), model.run, model.device, std::move(remote)), std::move(given)};
}

}  // namespace

bool is_module(const std::filesystem::path& path) {
  // A look into a pipe would take the bytes away from its real reader.
  std::error_code ignored;
  std::array<uint8_t, runtime::format::magic.size()> start{};
  if (std::filesystem::is_regular_file(path, ignored)) {
    std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(start.data()), start.size());
  }
  if (start == runtime::format::magic) return true;

  // A file that is neither goes by its name, so that the reader that the user had in mind explains what is wrong.
  constexpr uint8_t onnx_first_byte = 0x08;  // The tag of `ir_version`.
  return start.front() != onnx_first_byte && path.extension() == ".kiln";
}

void refuse_for_module(std::string_view option, const std::filesystem::path& module) {
  throw UsageError(fmt::format("{} has no effect on {}, which is already compiled", option, module.string()),
                   "leave it out, or give the .onnx file");
}

void refuse_compile_options(const ModelArgument& model) {
  if (model.target) refuse_for_module("--target", model.path);
  if (!model.shapes.empty()) refuse_for_module("--shape", model.path);
  if (!model.constants.empty()) refuse_for_module("--const", model.path);
  if (!model.outputs.empty()) refuse_for_module("--outputs", model.path);
  if (model.precision) refuse_for_module("--precision", model.path);
  if (!model.float32_nodes.empty()) refuse_for_module("--keep-fp32", model.path);
  if (model.calibration) refuse_for_module("--calibrate", model.path);
  if (!model.cpu_ops.empty()) refuse_for_module("--cpu-ops", model.path);
  if (model.avoids_winograd) refuse_for_module("--no-winograd", model.path);
  if (!model.log.path.empty()) refuse_for_module("--log", model.path);
  if (model.dump_directory) refuse_for_module("--dump-ir", model.path);
}

void refuse_picture_options_in_module(const ModelArgument& model, const PictureOptions& picture) {
  if (model.calibration || model.camera.frame) return;
  const auto refuse_if = [](bool is_given, const std::string& option, const std::string& why) {
    if (is_given) throw no_effect(option, "on a module, " + why, "add --frame, or give it to `kiln run`");
  };
  const std::string takes_tensors = "which takes tensors as they are";
  refuse_if(!picture.mean.empty(), "--mean", takes_tensors);
  refuse_if(!picture.deviation.empty(), "--std", takes_tensors);
  refuse_if(picture.scale.has_value(), "--scale", takes_tensors);
  refuse_if(picture.bgr, "--bgr", takes_tensors);
  refuse_if(picture.fit.has_value(), "--fit", takes_tensors);
  refuse_if(picture.fill.has_value(), "--fill", takes_tensors);
  refuse_if(picture.interpolation.has_value(), "--interpolation", takes_tensors);
  if (picture == PictureOptions()) return;

  const auto has_open_side = [](const ExpectedInput& input) {
    return input.shape.size() >= 3 && std::ranges::count(std::span(input.shape).last(3), ExpectedInput::open) > 0;
  };
  if (std::ranges::any_of(onnx_inputs(model), has_open_side)) return;
  const std::string is_fixed = "unless the model leaves a picture's size open";
  refuse_if(picture.resize || picture.shorter_side, "--resize", is_fixed);
  refuse_if(picture.crop.has_value(), "--crop", is_fixed);
  refuse_if(picture.layout && !model.camera.detection, "--layout", is_fixed);
}

CompileOptions compile_options(const ModelArgument& model) {
  CompileOptions options{.target = model.target ? *model.target : find_target("host"),
                         .graph = {.numerics = {model.precision.value_or(Precision::fp32), !model.avoids_winograd},
                                   .cpu_ops = model.cpu_ops,
                                   .is_reference = model.is_reference,
                                   .follows_model = !model.precision,
                                   .float32_nodes = {model.float32_nodes.begin(), model.float32_nodes.end()}},
                         .dump_directory = model.dump_directory};
  if (model.dump_directory) options.graph.observer = dump_graphs_to(*model.dump_directory / "graph");
  options.import.note = [is_quiet = model.is_quiet](const std::string& note) {
    if (!is_quiet) std::cerr << "note: " << printable(note) << '\n';
  };
  if (model.run.threads > 0) options.target.cores = model.run.threads;
  if (!options.target.cores) options.target.cores = runtime::default_thread_count();
  if (problems::is_problem(model.path)) adapt_to_problem(model, options.target);
  if (!options.target.gpu) refuse_gpu_options(model, options.target);
  check_precision(model, options.target);

  options.camera = {model.camera.frame, model.camera.detection};
  options.metadata = read_metadata(model.users_path());
  options.labels = model.camera.labels.empty() ? class_names(options.metadata) : model.camera.labels;
  options.import.outputs = model.outputs;
  const auto repeated = [](std::string_view option, const std::string& name) {
    return UsageError(fmt::format("{} names the input '{}' twice", option, name), "keep one of them");
  };
  for (const auto& [name, shape, least] : model.shapes) {
    if (least != shape) options.import.least_shapes.emplace(name, least);
    if (!options.import.shapes.emplace(name, shape).second) throw repeated("--shape", name);
  }
  for (const GivenTensor& given : read_inputs(model.constants, {}, [&] { return onnx_inputs(model); })) {
    if (given.name.empty()) {
      throw UsageError(fmt::format("--const: nothing says which input {} is for", given.source),
                       "write it as NAME=FILE");
    }
    if (!options.import.constants.emplace(given.name, to_array(given.tensor)).second)
      throw repeated("--const", given.name);
  }
  if (model.calibration && !model.is_int8)
    options.graph.float32_nodes.merge(
        nodes_near_half_limit(model.path, options.import, calibration_samples(model, options)));
  return options;
}

SampleFiles calibration_samples(const ModelArgument& model, const CompileOptions& options) {
  SampleFiles samples = SampleFiles::in(model.calibration.value(), "--calibrate");
  const bool has_picture_input = has_picture(transformed(model.inputs.files, parse_input_argument));
  if ((!has_picture_input && !model.camera.frame) || samples.has_pictures()) samples.picture = model.inputs.picture;
  samples.expected = [inputs = free_inputs(model, options)] { return inputs; };
  return samples;
}

std::vector<ExpectedInput> expected_inputs(const ModelArgument& model, const autotune::Runnable& loaded) {
  if (is_module(model.path)) return module_inputs(model, loaded.plan());
  std::vector<ExpectedInput> inputs = onnx_inputs(model);
  std::erase_if(inputs, [&](const ExpectedInput& input) {
    return std::ranges::count(loaded.plan().inputs, input.name, &runtime::Port::name) == 0;
  });
  return with_frame(model, std::move(inputs));
}

size_t input_count(const ModelArgument& model) {
  if (is_module(model.path)) return runtime::read_plan(runtime::read_image(model.path)).inputs.size();
  const auto is_free = [&](const ExpectedInput& input) {
    return std::ranges::count(model.constants, input.name, &InputArgument::name) == 0;
  };
  return std::ranges::count_if(onnx_inputs(model), is_free);
}

PictureOptions options_for_files(const ModelArgument& model, const InputArguments& inputs) {
  return model.camera.frame ? PictureOptions() : inputs.picture;
}

InputArguments inputs_of_run(const ModelArgument& model, const InputArguments& inputs) {
  const bool serves_only_samples = model.calibration && !has_picture(transformed(inputs.files, parse_input_argument));
  return {inputs.files, serves_only_samples ? PictureOptions() : options_for_files(model, inputs)};
}

std::vector<GivenTensor> read_onnx_inputs(const ModelArgument& model, const InputArguments& inputs,
                                          CompileOptions& options, MissingInputs missing) {
  const auto expected = [&] { return with_frame(model, free_inputs(model, options)); };
  std::vector<GivenTensor> given = read(inputs_of_run(model, inputs), expected);
  if (problems::is_problem(model.path))
    return complete_inputs(problems::Statement(model.path.string(), options.import), std::move(given), missing);
  for (size_t index = 0; index < given.size(); ++index) {
    // The model itself never sees a frame.
    const ExpectedInput input =
        model.camera.frame ? destination(given, index, expected()) : ExpectedInput{given[index].name};
    if (!input.frame) options.import.samples.push_back({input.name, to_array(given[index].tensor)});
  }
  return given;
}

GroupedModel read_checked_model(const ModelArgument& model, const CompileOptions& options) {
  GroupedModel grouped = read_model(model.path, options);
  if (!model.is_quiet) check_float32_nodes(model, grouped);
  return grouped;
}

Compilation compile_with_notes(const ModelArgument& model, const CompileOptions& options) {
  GroupedModel grouped = read_checked_model(model, options);
  try {
    Compilation compilation = autotune::compile_with_log(std::move(grouped), options, model.log);
    for (const std::string& note : compilation.notes) options.import.note(note);
    return compilation;
  } catch (const InputError& error) {
    throw error.within(model.path.string());
  }
}

LoadedModel load(const ModelArgument& model, const InputArguments& inputs, MissingInputs missing) {
  return is_module(model.path) ? load_module(model, inputs) : load_onnx(model, inputs, missing);
}

std::unique_ptr<autotune::Runnable> load(const ModelArgument& model, runtime::Mapping image) {
  return autotune::make_runnable(std::move(image), model.run, model.device, connect(model));
}

problems::Roofline roofline_for(ModelArgument model, const Target& target, double seconds) {
  if (!target.gpu) model.device.clear();
  const auto timer = [=](const runtime::Plan& probe) {
    return load(model, module_image(probe))
        ->time(match_inputs(probe.inputs, {}, MissingInputs::synthesize), {seconds, target.gpu.has_value()});
  };
  return {target, timer};
}

void add_peak(BenchResult& result, const ModelArgument& model, const runtime::Plan& plan) {
  if (!result.profile) return;
  Target cpu = level_within(plan.cpu_features);
  cpu.cores = result.threads;
  problems::Roofline roofline = roofline_for(model, cpu, probe_seconds);
  result.profile->peak_gflops = roofline.peak_gflops(float32);
  if (has_int8_on_cpu(*result.profile, plan)) result.profile->int8_peak_gflops = roofline.peak_gflops(int8);
}

}  // namespace kiln::cli
