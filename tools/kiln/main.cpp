// The `kiln` program: its commands, their options and their help.

#include <mimalloc.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <iostream>
#include <map>
#include <string>

#include <array>
#include <cmath>
#include <optional>
#include "autotune/worker/supervisor.h"
#include "driver/standalone/application_folder.h"
#include "driver/targets.h"
#include "ir/target/named_targets.h"
#include "support/error.h"
#include "support/text.h"
#include "tools/common/command_line.h"
#include "tools/common/exit_status.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/compare_command.h"
#include "tools/kiln/install_runtime_command.h"
#include "tools/kiln/quantize_command.h"
#include "tools/kiln/values.h"

namespace kiln::cli {
namespace {

/// An option whose text goes to `store`, which may throw `UsageError`.
CLI::Option* add_value(CLI::App& command, const std::string& name, const std::string& syntax, const std::string& help,
                       const std::function<void(const std::string&)>& store) {
  return command.add_option(name, CLI::callback_t(), help)->type_name(syntax)->each(store);
}

template <typename T>
T choose(const std::string& option, const std::string& text, const std::map<std::string, T>& choices) {
  if (const auto found = choices.find(text); found != choices.end()) return found->second;
  const auto names = transformed(choices, [](const auto& choice) { return choice.first; });
  throw UsageError(option + ": '" + text + "' is not a choice", "choose one of " + joined(names, ", "));
}

const char* const compile_group = "Compile options, for an ONNX model";

void add_target(CLI::App& command, ModelArgument& model, const std::string& purpose) {
  add_value(command, "--target", "NAME", purpose + target_names() + ", a board or a JSON file (default: host)",
            [&](const std::string& text) { model.target = find_or_read_target(text); })
      ->group(compile_group);
}

/// Those that choose what stays in float32. Returns --calibrate.
CLI::Option* add_calibration(CLI::App& command, ModelArgument& model, const std::string& purpose) {
  add_value(command, "--keep-fp32", "NODE", "Keep this node's layer in float32; may be repeated",
            [&](const std::string& text) { model.float32_nodes.push_back(text); })
      ->take_all()
      ->group(compile_group);
  add_value(command, "--max-error", "X",
            "For int8: lower keeps more layers in float, and higher is faster (default: 0.1)",
            [&](const std::string& text) {
              model.most_error = parse_real("--max-error", text);
              if (model.most_error <= 0)
                throw UsageError("--max-error: it is not positive", "give a share, such as 0.05");
            })
      ->group(compile_group);
  return add_value(command, "--calibrate", "DIR", purpose, [&](const std::string& text) { model.calibration = text; })
      ->group(compile_group);
}

void add_fixed_inputs(CLI::App& command, ModelArgument& model) {
  add_value(command, "--shape", "NAME:SHAPE", "Fix an input's shape, as in images:1x3x640x640; may be repeated",
            [&](const std::string& text) { model.shapes.push_back(parse_named_shape(text)); })
      ->take_all()
      ->group(compile_group);
  add_value(command, "--const", "NAME=FILE", "Fix an input's value; may be repeated",
            [&](const std::string& text) { model.constants.push_back(parse_input_argument(text)); })
      ->take_all()
      ->group(compile_group);
}

/// Those that decide which kernels a model has.
void add_untuned_model(CLI::App& command, ModelArgument& model, const std::string& help) {
  add_value(command, "MODEL", "FILE", help, [&](const std::string& text) { model.path = text; })->required();
  add_threads_option(command, model.run.threads);

  const std::string group = compile_group;
  add_target(command, model, "One of ");
  add_value(
      command, "--precision", "fp32|fp16|bf16|int8",
      "Of weights and activations (default: fp32, or fp16 for a float16 model on Armv8.2)",
      [&](const std::string& text) {
        model.precision = choose<std::optional<Precision>>(
            "--precision", text,
            {{"fp32", Precision::fp32}, {"fp16", Precision::fp16}, {"bf16", Precision::bf16}, {"int8", std::nullopt}});
        model.is_int8 = !model.precision;
      })
      ->group(group);
  add_calibration(command, model, "Samples of the inputs, to quantise for int8 or to find what would overflow fp16");
  add_value(command, "--cpu-ops", "A,B", "Keep these ONNX operator types off the GPU",
            [&](const std::string& text) { model.cpu_ops.merge(parse_operators("--cpu-ops", text)); })
      ->take_all()
      ->group(group);
  command.add_flag("--no-winograd", model.avoids_winograd, "Compute every convolution directly, which is slower")
      ->group(group);
  add_fixed_inputs(command, model);
  add_value(command, "--outputs", "A,B", "Cut the graph at these values, which become its outputs",
            [&](const std::string& text) { model.outputs.push_back(text); })
      ->delimiter(',')
      ->take_all()
      ->group(group);
}

void add_model(CLI::App& command, ModelArgument& model, const std::string& help) {
  add_untuned_model(command, model, help);
  CLI::Option* log =
      add_value(command, "--log", "FILE", "Use the schedules that `kiln tune` found", [&](const std::string& text) {
        if (text.empty()) throw UsageError("--log: the name is empty", "give a file from `kiln tune`");
        model.log.path = text;
      })->group(compile_group);
  add_value(command, "--log-device", "NAME", "Use the log's records from this device; a part of its name will do",
            [&](const std::string& text) { model.log.device = text; })
      ->needs(log)
      ->group(compile_group);
  command.add_flag("--require-tuned", model.log.is_required, "Fail if the log has no valid record for some kernel")
      ->needs(log)
      ->group(compile_group);
  add_value(command, "--dump-ir", "DIR", "Write the graph and every kernel after each pass",
            [&](const std::string& text) { model.dump_directory = text; })
      ->group(compile_group);
}

void add_picture_options(CLI::App& command, PictureOptions& picture) {
  const std::string group = "Picture options, for PNG and JPEG inputs and for --frame";
  const auto add = [&](const std::string& name, const std::string& syntax, const std::string& help,
                       const std::function<void(const std::string&)>& store) {
    add_value(command, name, syntax, help, store)->group(group);
  };
  add("--resize", "HxW|N", "To a size, or to a shorter side of N (default: the model's size)",
      [&](const std::string& text) {
        const std::vector<int64_t> sides = parse_sides("--resize", text);
        if (sides.size() == 1) picture.shorter_side = sides[0];
        if (sides.size() == 2) picture.resize = {sides[0], sides[1]};
      });
  add("--interpolation", "NAME", "bilinear (default) or bicubic, antialiased as in Pillow",
      [&](const std::string& text) {
        picture.interpolation = choose<Interpolation>(
            "--interpolation", text, {{"bilinear", Interpolation::bilinear}, {"bicubic", Interpolation::bicubic}});
      });
  add("--crop", "HxW|N", "Then keep the centre (default: the model's size)", [&](const std::string& text) {
    const std::vector<int64_t> sides = parse_sides("--crop", text);
    picture.crop = {sides.front(), sides.back()};
  });
  add_value(command, "--fit", "NAME", "stretch, letterbox or crop (default: letterbox for boxes, or else stretch)",
            [&](const std::string& text) {
              picture.fit = choose<Fit>(
                  "--fit", text, {{"stretch", Fit::stretch}, {"letterbox", Fit::letterbox}, {"crop", Fit::crop}});
            })
      ->group(group)
      ->excludes("--resize")
      ->excludes("--crop");
  add("--fill", "N", "The grey of a letterbox, from 0 to 255 (default: 114)", [&](const std::string& text) {
    const double level = parse_real("--fill", text);
    if (level != std::clamp<double>(std::floor(level), 0, UINT8_MAX))
      throw UsageError("--fill: it is not the value of a pixel", "give a whole number from 0 to 255");
    picture.fill = static_cast<uint8_t>(level);
  });
  add("--scale", "X", "Then multiply the 0 to 255 of a pixel by this (default: 1/255)",
      [&](const std::string& text) { picture.scale = parse_real("--scale", text); });
  add("--mean", "X[,X,X]", "Then subtract this (default: 0)",
      [&](const std::string& text) { picture.mean = parse_reals("--mean", text); });
  add("--std", "X[,X,X]", "Then divide by this (default: 1)", [&](const std::string& text) {
    picture.deviation = parse_reals("--std", text);
    if (std::ranges::count(picture.deviation, 0) > 0) throw UsageError("--std: cannot divide by 0", "use 1 for none");
  });
  add("--layout", "NAME", "nchw or nhwc (default: from the input's shape)", [&](const std::string& text) {
    picture.layout =
        choose<PictureLayout>("--layout", text, {{"nchw", PictureLayout::nchw}, {"nhwc", PictureLayout::nhwc}});
  });
  command.add_flag("--bgr", picture.bgr, "Put blue first, in the tensor and in --mean and --std")->group(group);
}

template <typename Format>
std::array<CLI::Option*, 3> add_box_rules(CLI::App& command, std::vector<std::string>& outputs, Format& format,
                                          std::optional<double>& least_score) {
  return {add_value(command, "--box-outputs", "BOXES[,SCORES[,CLASSES]]",
                    "Which outputs to read (default: told by types and shapes)",
                    [&](const std::string& text) { outputs.push_back(text); })
              ->delimiter(',')
              ->take_all(),
          add_value(command, "--box-format", "NAME", "xyxy (default), yxyx or cxcywh",
                    [&](const std::string& text) {
                      format = choose<BoxFormat>(
                          "--box-format", text,
                          {{"xyxy", BoxFormat::xyxy}, {"yxyx", BoxFormat::yxyx}, {"cxcywh", BoxFormat::cxcywh}});
                    }),
          add_value(command, "--min-score", "X", "Leave out boxes that score less",
                    [&](const std::string& text) { least_score = parse_real("--min-score", text); })};
}

void add_frame_options(CLI::App& command, CameraArguments& camera) {
  const std::string group = "Frame options, for a module that takes a camera's frames";
  CLI::Option* frame =
      add_value(command, "--frame", "FORMAT:HxW", "Take nv12, i420, yuyv, rgb, bgr or gray, as in nv12:1080x1920",
                [&](const std::string& text) { camera.frame = parse_frame(text); })
          ->group(group);
  add_value(command, "--yuv-matrix", "NAME", "bt601 (default) or bt709",
            [&](const std::string& text) {
              camera.matrix = choose<abi::YuvMatrix>(
                  "--yuv-matrix", text, {{"bt601", abi::YuvMatrix::bt601}, {"bt709", abi::YuvMatrix::bt709}});
            })
      ->group(group)
      ->needs(frame);
  add_value(command, "--yuv-range", "NAME", "limited (default) or full",
            [&](const std::string& text) {
              camera.range = choose<abi::YuvRange>(
                  "--yuv-range", text, {{"limited", abi::YuvRange::limited}, {"full", abi::YuvRange::full}});
            })
      ->group(group)
      ->needs(frame);
}

const char* const box_group = "Box options, for a detector";

void add_camera_options(CLI::App& command, CameraArguments& camera) {
  add_frame_options(command, camera);
  const auto add = [&](const std::string& name, const std::string& syntax, const std::string& help,
                       const std::function<void(const std::string&)>& store) {
    return add_value(command, name, syntax, help, store)->group(box_group);
  };
  add("--detect", "FAMILY", "Decode and suppress: yolov5, yolov8, yolox, ssd, model (its own NMS) or auto",
      [&](const std::string& text) {
        using enum DetectorHead;
        std::map<std::string, std::optional<DetectorHead>> families = {{"auto", std::nullopt}};
        for (const DetectorHead head : {yolov5, yolov8, yolox, ssd, model}) families.emplace(name_of(head), head);
        camera.head = choose("--detect", text, families);
        camera.detects = true;
      });
  for (CLI::Option* option : add_box_rules(command, camera.box_outputs, camera.box_format, camera.least_score))
    option->group(box_group);
  add("--iou", "X", "Suppress a box that overlaps a better one by more (default: 0.45)", [&](const std::string& text) {
    camera.most_overlap = parse_real("--iou", text);
    if (camera.most_overlap < 0 || camera.most_overlap > 1)
      throw UsageError("--iou: it is not a fraction", "give one from 0 to 1");
  });
  add("--max-boxes", "N", "Keep only this many of the best boxes",
      [&](const std::string& text) { camera.most_boxes = parse_count("--max-boxes", text); });
  command
      .add_flag_callback(
          "--box-fractions", [&] { camera.are_fractions = true; }, "Coordinates run from 0 to 1 (default for ssd)")
      ->group(box_group);
  command
      .add_flag_callback(
          "--box-pixels", [&] { camera.are_fractions = false; }, "Coordinates are the input's pixels")
      ->group(box_group)
      ->excludes("--box-fractions");
  add("--labels", "A,B|FILE", "The names of the classes, from class 0 (default: the model's own)",
      [&](const std::string& text) { std::ranges::move(parse_labels(text), std::back_inserter(camera.labels)); })
      ->take_all();
}

void add_inputs(CLI::App& command, InputArguments& inputs, ModelArgument& model) {
  add_input_option(command, inputs.files, ".npy, .npz, ONNX .pb, PNG or JPEG");
  add_picture_options(command, inputs.picture);
  add_camera_options(command, model.camera);
  command.parse_complete_callback([&] { model.inputs = inputs; });
}

/// For a command that takes no inputs.
void add_calibration_pictures(CLI::App& command, ModelArgument& model) {
  add_picture_options(command, model.inputs.picture);
  add_camera_options(command, model.camera);
  command.parse_complete_callback([&] {
    if (!model.calibration && !model.camera.frame && model.inputs.picture != PictureOptions())
      throw no_effect("a picture option", "here without --frame or --calibrate");
  });
}

void add_output(CLI::App& command, std::filesystem::path& output, const std::string& syntax, const std::string& help) {
  add_value(command, "-o,--output", syntax, help, [&](const std::string& text) { output = text; })->required();
}

/// Where `run` and `bench` do their work.
void add_place(CLI::App& command, ModelArgument& model) {
  add_value(command, "--runner", "COMMAND", R"(Run on the worker that this starts, as "ssh board kiln-run worker")",
            [&](const std::string& text) { model.runner = text; })
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  add_device_option(command, model.device);
}

void act_on(CLI::App& command, ModelArgument& model, const std::function<void()>& action) {
  command.callback([&model, action] {
    settle_camera(model);
    quantize_if_asked(model);
    action();
  });
}

const char* const onnx_model = "An ONNX model, a problem such as op:gemm,n=256, or a file of problems";
const char* const any_model = "An ONNX model, a module, a problem such as op:gemm,n=256, or a file of problems";

void add_compile(CLI::App& program, Arguments& arguments) {
  CLI::App& command = *program.add_subcommand("compile", "Compile an ONNX model into one deployable file");
  add_model(command, arguments.model, onnx_model);
  add_inputs(command, arguments.inputs, arguments.model);
  add_output(command, arguments.output, "FILE", "The module to write");
  command.footer(R"(Examples:
  kiln compile model.onnx -o model.kiln
  kiln compile yolo.onnx -o yolo.kiln --shape images:1x3x640x640 --target x86-64-v3 --threads 4
  kiln compile yolov8n.onnx -o camera.kiln --frame nv12:1080x1920 --detect yolov8
  kiln compile model.onnx -o model.kiln --target mali --precision fp16 --cpu-ops Softmax)");
  act_on(command, arguments.model, [&] { compile_command(arguments); });
}

void add_run(CLI::App& program, Arguments& arguments) {
  CLI::App& command =
      *program.add_subcommand("run", "Run a model on its inputs, on several pictures, or on raw frames");
  add_model(command, arguments.model, any_model);
  add_inputs(command, arguments.inputs, arguments.model);
  add_place(command, arguments.model);
  add_output_folder_option(command, arguments.output_folder);
  add_memory_limit_option(command, arguments.model.run.memory_limit);
  command.add_flag("--synthetic", arguments.synthetic, "Make up the inputs that are not given");
  add_value(command, "--top", "N", "Print each output's N largest values, with their indices",
            [&](const std::string& text) { arguments.top = parse_count("--top", text); });
  add_json_flag(command, arguments.json);
  add_value(command, "--boxes", "FILE",
            "Print the boxes, and draw them in this PNG or JPEG, or for several pictures in this folder",
            [&](const std::string& text) {
              arguments.drawing = text;
              arguments.model.camera.draws_boxes = true;
            })
      ->group(box_group);
  command.preparse_callback([&](size_t) { arguments.model.camera.is_run = true; });
  command.get_option("--output-dir")->each([&](const std::string&) { arguments.has_output_folder = true; });
  command.footer(R"(Examples:
  kiln run model.kiln --input x.npy --output-dir out
  kiln run model.onnx --input left=a.npy --input right=b.pb --output-dir out
  kiln run resnet.onnx --input cat.jpg --resize 256 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --top 5
  kiln run detector.onnx --input street.jpg --boxes found.png --labels person,bicycle,car --min-score 0.5
  kiln run yolov8n.onnx --input pictures --detect auto --json
  ffmpeg -i street.mp4 -f rawvideo -pix_fmt nv12 - | kiln run camera.kiln --input - --json)");
  act_on(command, arguments.model, [&] {
    const bool is_problem = names_problems(arguments.model);
    if (is_problem && arguments.json) throw no_effect("--json", "on running a problem string");
    (is_problem ? run_problems : run_command)(arguments);
  });
}

void add_bench(CLI::App& program, Arguments& arguments) {
  CLI::App& command = *program.add_subcommand("bench", "Time a model, on synthetic inputs unless they are given");
  add_model(command, arguments.model, any_model);
  add_inputs(command, arguments.inputs, arguments.model);
  add_place(command, arguments.model);
  add_bench_options(command, arguments.bench);
  add_memory_limit_option(command, arguments.model.run.memory_limit);
  command.footer(R"(Examples:
  kiln bench model.onnx --threads 1
  kiln bench model.kiln --input x.npy --seconds 10 --profile --json
  kiln bench op:gemm,n=64:256:1024,dtype=f32:f64 --report gemm.html)");
  act_on(command, arguments.model,
         [&] { (names_problems(arguments.model) ? bench_problems : bench_command)(arguments); });
}

void add_verify(CLI::App& program, VerifyArguments& arguments) {
  CLI::App& command =
      *program.add_subcommand("verify", "Check a model's answers, and find the first node that is wrong");
  add_model(command, arguments.model, any_model);
  add_inputs(command, arguments.inputs, arguments.model);
  add_place(command, arguments.model);
  command
      .add_option("--expect", arguments.expected,
                  "Outputs or inner values (.npy, .npz or ONNX .pb; default: those of an unoptimised build)")
      ->type_name("[NAME=]FILE");
  add_value(command, "--tolerance", "X", "As a share of a tensor's largest value (default: 0.001, or 0.02 for fp16)",
            [&](const std::string& text) {
              arguments.tolerance = parse_real("--tolerance", text);
              if (arguments.tolerance < 0) throw UsageError("--tolerance: it is negative", "use 0 for equal values");
            });
  command.footer(R"(Examples:
  kiln verify model.onnx --input x.npy --expect y.npy
  kiln verify model.onnx --target mali --runner "ssh board kiln-run worker")");
  act_on(command, arguments.model, [&] { verify_command(arguments, std::cout); });
}

void add_inspect(CLI::App& program, Arguments& arguments) {
  CLI::App& command = *program.add_subcommand("inspect", "Show a model's inputs, outputs, memory and kernels");
  add_model(command, arguments.model, any_model);
  add_calibration_pictures(command, arguments.model);
  add_json_flag(command, arguments.json);
  command.footer(R"(Examples:
  kiln inspect model.kiln
  kiln inspect model.onnx --target x86-64-v4 --json)");
  act_on(command, arguments.model, [&] { inspect_command(arguments); });
}

void add_emit(CLI::App& program, Arguments& arguments) {
  CLI::App& command =
      *program.add_subcommand("emit", "Write a C project that embeds a model, or one operator as a C function");
  add_model(command, arguments.model, onnx_model);
  add_calibration_pictures(command, arguments.model);
  add_output(command, arguments.output, "DIR", "Receives the module, the runtime, C files, a CMake file and kernels.*");
  add_value(command, "--name", "NAME",
            "For the files and the function (default: the model file's name, or the operator's)",
            [&](const std::string& text) {
              if (text.empty() || standalone::c_name(text) != text)
                throw UsageError("--name: it cannot be part of a C name", "use letters, digits and underscores");
              arguments.name = text;
            });
  command.add_flag("--musl", arguments.uses_musl, "Write the runtime for a system with musl, such as Alpine");
  command.footer(R"(Examples:
  kiln emit yolo.onnx -o app --target rk3588 --name detector
  kiln emit model.onnx -o listings --target cuda
  kiln emit op:conv,c=64,h=56,k=64,r=3,pad=1 -o kernels --name conv3x3)");
  act_on(command, arguments.model, [&] {
    const bool is_problem = names_problems(arguments.model);
    if (is_problem && arguments.uses_musl) throw no_effect("--musl", "on a problem string, which needs no runtime");
    (is_problem ? emit_problems : emit_command)(arguments);
  });
}

void add_install_runtime(CLI::App& program, InstallRuntimeArguments& arguments) {
  CLI::App& command = *program.add_subcommand("install-runtime", "Copy kiln-run and the library to a board, over ssh");
  command.add_option("HOST", arguments.host, "As for ssh, such as pi@raspberrypi.local")->type_name("")->required();
  command.add_option("--prefix", arguments.prefix, "The folder on the board (default: kiln, in the home folder)")
      ->type_name("DIR");
  command.add_option("--ssh", arguments.ssh, "What to run in place of ssh, with its options")->type_name("COMMAND");
  command.add_flag("--musl", arguments.uses_musl, "Copy the static build even if the board has glibc");
  command.footer(R"(Examples:
  kiln install-runtime pi@raspberrypi.local
  kiln install-runtime root@192.168.1.20 --prefix /usr/local --ssh "ssh -p 2222")");
  command.callback([&] { install_runtime_command(arguments, std::cout); });
}

void add_tune(CLI::App& program, TuneArguments& arguments) {
  CLI::App& command = *program.add_subcommand("tune", "Search for faster schedules, and add them to a log");
  autotune::TuneOptions& options = arguments.options;
  add_untuned_model(command, arguments.model, onnx_model);
  add_value(command, "--log", "FILE", "The log to resume from and append to", [&](const std::string& text) {
    options.log = text;
  })->required();
  add_value(command, "--budget", "TIME", "How long to take, as in 90s, 10m or 1.5h (default: 10m)",
            [&](const std::string& text) { arguments.budget_seconds = parse_duration("--budget", text); });
  add_value(command, "--runner", "COMMAND", "Starts a worker, as in \"ssh board kiln-run worker\"; may be repeated",
            [&](const std::string& text) { arguments.runners.push_back(text); })
      ->take_all();
  add_value(command, "--shard", "I/N", "Tune only the I-th of N parts of the kernels, counting from 1",
            [&](const std::string& text) { options.shard = parse_shard(text); });
  add_value(command, "--learn-from", "FILE", "Another log to train the cost model on; may be repeated",
            [&](const std::string& text) { options.lessons.emplace_back(text); })
      ->take_all();
  add_value(command, "--timeout", "TIME", "When a candidate has hung (default: 10s, or 30s on a GPU)",
            [&](const std::string& text) { options.timeout_seconds = parse_duration("--timeout", text); });
  command.add_flag_callback(
      "--no-graph-tuner", [&] { options.tunes_graph = false; },
      "Keep the default placement, chains, fusion and layouts");
  add_value(command, "--report", "FILE", "Write an HTML page about the search",
            [&](const std::string& text) { arguments.report = text; });
  add_device_option(command, arguments.model.device);
  add_inputs(command, arguments.inputs, arguments.model);
  command.footer(R"(Examples:
  kiln tune model.onnx --log host.jsonl --budget 10m
  kiln tune model.onnx --log board.jsonl --target mali --runner "ssh board kiln-run worker" --report tune.html
  kiln compile model.onnx --log board.jsonl --target mali --threads 4 -o model.kiln)");
  act_on(command, arguments.model, [&] { tune_command(arguments); });
}

void add_quantize(CLI::App& program, QuantizeArguments& arguments) {
  CLI::App& command =
      *program.add_subcommand("quantize", "Make an int8 ONNX model from a float one and samples of its inputs");
  ModelArgument& model = arguments.model;
  add_value(command, "MODEL", "FILE", "A float32 ONNX model", [&](const std::string& text) {
    model.path = text;
  })->required();
  add_output(command, arguments.output, "FILE", "The ONNX model to write");
  add_value(command, "--report", "FILE", "Write an HTML page of each layer's error against its time",
            [&](const std::string& text) { arguments.report = text; });
  add_calibration(command, model, "A picture, .npy or .npz for each sample; 100 or so suffice")->required();
  add_target(command, model, "Whose times decide what stays in float: one of ");
  add_fixed_inputs(command, model);
  add_picture_options(command, model.inputs.picture);
  command.footer(R"(Examples:
  kiln quantize model.onnx --calibrate pictures --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 -o int8.onnx
  kiln quantize model.onnx --calibrate tensors --target rpi5 --max-error 0.05 --report layers.html -o int8.onnx)");
  command.callback([&] {
    settle_camera(arguments.model);
    quantize_command(arguments, std::cout);
  });
}

void add_compare(CLI::App& program, CompareArguments& arguments) {
  CLI::App& command = *program.add_subcommand("compare", "Compare two models' answers over a folder of samples");
  add_model(command, arguments.model, "A: an ONNX model or a module, which runs here as it is");
  add_value(command, "OTHER", "FILE", "B, which the options apply to (default: the same model)",
            [&](const std::string& text) { arguments.second = text; });
  add_value(command, "--data", "DIR", "A picture, .npy or .npz for each sample", [&](const std::string& text) {
    arguments.data = text;
  })->required();
  add_value(command, "--labels", "FILE", "Lines such as cat.jpg,281, for top-1",
            [&](const std::string& text) { arguments.labels = text; });
  add_place(command, arguments.model);
  add_json_flag(command, arguments.json);
  add_picture_options(command, arguments.model.inputs.picture);
  for (CLI::Option* option :
       add_box_rules(command, arguments.boxes.outputs, arguments.boxes.format, arguments.boxes.least_score))
    option->group("Box options, for a detector");
  command.footer(R"(Examples:
  kiln compare model.onnx int8.onnx --data pictures --labels classes.csv
  kiln compare model.onnx --precision fp16 --data pictures
  kiln compare model.onnx board.kiln --runner "ssh board kiln-run worker" --data pictures --min-score 0.5)");
  command.callback([&] { compare_command(arguments, std::cout); });
}

void add_log(CLI::App& program, LogArguments& arguments) {
  CLI::App& log = *program.add_subcommand("log", "Show, merge or shrink tuning logs")->require_subcommand(1);
  const auto add = [&](const std::string& name, const std::string& purpose, auto* act) -> CLI::App& {
    CLI::App& command = *log.add_subcommand(name, purpose);
    command.add_option("LOG", arguments.logs, "Logs from `kiln tune`")->type_name("FILE")->required();
    return *command.callback([&arguments, act] { act(arguments, std::cout); });
  };
  add("show", "List each kernel's trials, failures and best schedule", show_logs);
  for (CLI::App* command : {&add("merge", "Write every record once", merge_logs),
                            &add("best", "Write only the records that compiling uses", pick_best_of_logs)}) {
    add_value(*command, "-o,--output", "FILE", "A log to add them to, which loses nothing (default: standard output)",
              [&](const std::string& text) { arguments.output = text; });
  }
  log.footer(R"(Examples:
  kiln log show board.jsonl
  kiln log merge shard-*.jsonl -o board.jsonl
  kiln log best board.jsonl -o small.jsonl)");
}

void add_targets(CLI::App& program, std::string& board) {
  CLI::App& command = *program.add_subcommand("targets", "List what --target takes, or print a board's target file");
  command.add_option("BOARD", board, "The board whose file to print");
  command.footer(R"(Examples:
  kiln targets
  kiln targets rk3588 > board.json
  kiln compile model.onnx --target board.json -o model.kiln)");
  command.callback([&] { targets_command(board, std::cout); });
}

int run_program(int argc, const char* const* argv) {
  CLI::App program("Kiln compiles ONNX models to fast native code.", "kiln");
  program.require_subcommand(1);
  program.footer(R"(Examples:
  kiln compile model.onnx -o model.kiln
  kiln run model.kiln --input x.npy --output-dir out
  kiln bench model.kiln --profile

`kiln COMMAND --help` lists a command's options.
Exit status: 0 success, 1 bad input, 2 bad usage, 70 a bug in Kiln.)");

  Arguments arguments;
  for (const auto add_command : {add_compile, add_run, add_bench, add_inspect, add_emit}) {
    add_command(program, arguments);
  }
  InstallRuntimeArguments install_arguments;
  add_install_runtime(program, install_arguments);
  VerifyArguments verify_arguments;
  add_verify(program, verify_arguments);
  TuneArguments tune_arguments;
  add_tune(program, tune_arguments);
  QuantizeArguments quantize_arguments;
  add_quantize(program, quantize_arguments);
  CompareArguments compare_arguments;
  add_compare(program, compare_arguments);
  LogArguments log_arguments;
  add_log(program, log_arguments);
  std::string board;
  add_targets(program, board);
  add_devices_command(program);
  program.add_subcommand("worker", autotune::worker_purpose)->callback(autotune::supervise_worker);
  return parse_and_dispatch(program, argc, argv);
}

}  // namespace
}  // namespace kiln::cli

int main(int argc, char** argv) {
#ifdef KILN_USES_MIMALLOC
  // Or freed weights would stay in the heap, and count against the run that follows a compilation.
#if MI_MALLOC_VERSION < 210
  mi_option_set(mi_option_decommit_delay, 0);
#else
  mi_option_set(mi_option_purge_delay, 0);
#endif
  // Its `operator new` aborts where the standard's would throw.
  mi_register_error(
      [](int error, void*) {
        if (error == ENOMEM) kiln::cli::exit_out_of_memory();
      },
      nullptr);
#endif
  return kiln::cli::guarded_main([&] { return kiln::cli::run_program(argc, argv); });
}
