#include "tools/kiln/inspect.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "runtime/frame_input.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

using Json = nlohmann::ordered_json;

/// One aligned line, or none if there is nothing to say.
void print_field(std::ostream& out, int indent, std::string_view label, std::string_view text) {
  if (!text.empty()) out << fmt::format("{:{}}{:<10}{}\n", "", indent, label, printable(text));
}

std::string text_of(const Json& object, const char* key) { return object.value(key, ""); }

std::string list_of(const Json& object, const char* key, std::string_view separator) {
  return joined(object.value(key, std::vector<std::string>()), separator);
}

void print_ports(std::ostream& out, std::string_view label, const std::vector<runtime::Port>& ports) {
  for (const runtime::Port& port : ports) {
    print_field(out, 0, label, fmt::format("{}: {}", port.name, runtime::describe(port)));
  }
}

/// For example "nv12:1080x1920, bt601, limited range". Empty if the module takes none.
std::string describe_frame(const runtime::Plan& plan) {
  if (!plan.frame) return "";
  const auto [format, matrix, range] = plan.frame->encoding;
  std::string text = fmt::format("{}:{}", abi::layout_of(format).name,
                                 runtime::describe_frame_size(plan.inputs[plan.frame->input], format));
  if (!abi::layout_of(format).is_yuv()) return text;
  return fmt::format("{}, {}, {} range", text, matrix == abi::YuvMatrix::bt709 ? "bt709" : "bt601",
                     range == abi::YuvRange::full ? "full" : "limited");
}

void print_description(std::ostream& out, const runtime::Plan& plan) {
  const auto shortened = [](std::string text) {
    constexpr size_t most_bytes = 100;
    if (text.size() > most_bytes) text.replace(std::min(text.rfind(' ', most_bytes), most_bytes), text.size(), " ...");
    return text;
  };
  print_field(out, 0, "frame", describe_frame(plan));
  if (!plan.labels.empty())
    print_field(out, 0, "classes", shortened(fmt::format("{}: {}", plan.labels.size(), joined(plan.labels, ", "))));
  for (const auto& [key, value] : plan.metadata)
    print_field(out, 0, "metadata", shortened(fmt::format("{}: {}", key, value)));
}

std::string describe_choice(const Json& choice) {
  const std::string reason = text_of(choice, "reason");
  return text_of(choice, "implementation") + (reason.empty() ? "" : ": " + reason);
}

std::string describe_knobs(const Json& knobs) {
  std::vector<std::string> settings;
  for (const auto& [name, value] : knobs.items()) settings.push_back(fmt::format("{}={}", name, value.dump()));
  return joined(settings, " ");
}

std::string describe_work(const Json& step) {
  if (text_of(step, "kind") != "kernel" || step.value("bytes", uint64_t{0}) == 0) return "";
  return fmt::format("{:.3f} MFLOP on {}", step.value("flops", 0.0) / 1e6,
                     describe_bytes(step.value("bytes", uint64_t{0})));
}

std::string describe_device(const Json& step) {
  if (step.contains("fallback")) return "cpu: " + text_of(step, "fallback");
  if (!step.contains("work_groups")) return "";
  return fmt::format("{}, {} work-group(s) of {}", text_of(step, "device"), step.value("work_groups", int64_t{0}),
                     step.value("work_group_size", 0));
}

constexpr int step_indent = 6;

void print_copy(std::ostream& out, size_t index, const Json& step) {
  out << fmt::format("\n{:>4}  copy from {} to {} -> {}\n", index, printable(text_of(step, "from")),
                     printable(text_of(step, "to")), printable(text_of(step, "output")));
  print_field(out, step_indent, "moves",
              fmt::format("{}, {}", text_of(step, "reason"), describe_bytes(step.value("bytes", uint64_t{0}))));
}

void print_step(std::ostream& out, size_t index, const Json& step) {
  const std::string operators = list_of(step, "ops", " + ");
  const std::string output = text_of(step, "output");
  const std::string kind = text_of(step, "kind");
  const std::string work = kind == "kernel" ? operators : fmt::format("{} for {}", kind, operators);
  const std::string title = (operators.empty() ? kind : work) + (output.empty() ? "" : " -> ");
  out << fmt::format("\n{:>4}  {}\n", index, printable(title + output));
  print_field(out, step_indent, "nodes", list_of(step, "nodes", ", "));
  if (const size_t body = step.value("body", size_t{0}); body > 0)
    print_field(out, step_indent, "body", fmt::format("steps {} to {}", index + 1, index + body));
  print_field(out, step_indent, kind, text_of(step, "symbol"));
  print_field(out, step_indent, "device", describe_device(step));
  print_field(out, step_indent, "work", describe_work(step));
  print_field(out, step_indent, "products", text_of(step, "arithmetic"));
  print_field(out, step_indent, "chosen", describe_choice(step));
  print_field(out, step_indent, "knobs", describe_knobs(step.value("knobs", Json::object())));
  for (const Json& refusal : step.value("refused", Json::array())) {
    print_field(out, step_indent, "refused", describe_choice(refusal));
  }
}

std::string describe_weights(uint64_t stored_bytes, uint64_t packed_bytes) {
  return describe_bytes(stored_bytes) +
         (packed_bytes > 0 ? fmt::format(", and {} that are packed at load", describe_bytes(packed_bytes)) : "");
}

void print_gpu(std::ostream& out, const runtime::Plan& plan, const Json& report) {
  const runtime::GpuPlan& gpu = plan.gpu;
  std::string code = describe_bytes(gpu.source.size()) + " of source";
  if (gpu.binary_bytes > 0)
    code += fmt::format(", {} for sm_{}", describe_bytes(gpu.binary_bytes), gpu.binary_architecture);
  print_field(out, 0, "gpu", fmt::format("{}, {}", text_of(report, "device"), text_of(report, "precision")));
  print_field(out, 2, "needs", joined(gpu.extensions, " "));
  print_field(out, 2, "weights", describe_weights(gpu.constant_bytes, plan.packing.gpu_bytes));
  print_field(out, 2, "code", code);
  print_field(out, 2, "arena", describe_bytes(gpu.arena_bytes) + " for each session");
}

Json gpu_json(const runtime::Plan& plan, const Json& report) {
  const runtime::GpuPlan& gpu = plan.gpu;
  if (gpu.device == abi::Device::cpu) return nullptr;
  return {{"device", report.at("device")},    {"precision", report.at("precision")},
          {"extensions", gpu.extensions},     {"weight_bytes", gpu.constant_bytes},
          {"arena_bytes", gpu.arena_bytes},   {"source_bytes", gpu.source.size()},
          {"binary_bytes", gpu.binary_bytes}, {"packed_bytes", plan.packing.gpu_bytes}};
}

Json ports_json(const std::vector<runtime::Port>& ports) {
  Json list = Json::array();
  for (const runtime::Port& port : ports) {
    list.push_back({{"name", port.name}, {"type", runtime::type_name(port.type)}, {"shape", port.shape}});
    for (const runtime::Port::Extent& extent : port.extents) list.back()["run_time_axes"].push_back(extent.axis);
    if (!port.extents.empty() && port.extents.front().least > 0) list.back()["least_shape"] = port.least_shape();
  }
  return list;
}

}  // namespace

void print_inspection(const runtime::Plan& plan, std::ostream& out) {
  const Json report = Json::parse(plan.report);
  print_field(out, 0, "target",
              fmt::format("{}, scheduled for {} thread(s)", text_of(report, "target"), report.value("threads", 1)));
  if (plan.gpu.device == abi::Device::cpu && text_of(report, "precision") != "fp32")
    print_field(out, 0, "precision", text_of(report, "precision"));
  print_field(out, 0, "needs", joined(plan.cpu_features, " "));
  print_ports(out, "input", plan.inputs);
  print_ports(out, "output", plan.outputs);
  print_description(out, plan);
  print_field(out, 0, "weights", describe_weights(plan.constant_bytes, plan.packing.bytes));
  print_field(out, 0, "code", describe_bytes(plan.code_bytes));
  print_field(out, 0, "arena", describe_bytes(plan.arena_bytes) + " for each session");
  print_field(out, 0, "scratch", describe_bytes(plan.scratch_bytes) + " for each thread");
  if (plan.gpu.device != abi::Device::cpu) print_gpu(out, plan, report);
  print_field(out, 0, "fallback", text_of(report, "fallbacks"));
  const Json& steps = report.at("steps");
  print_field(out, 0, "steps", std::to_string(steps.size()));
  for (size_t index = 0; index < steps.size(); ++index) {
    const Json& step = steps[index];
    if (!step.contains("is_range_check")) (text_of(step, "kind") == "copy" ? print_copy : print_step)(out, index, step);
  }
}

void print_inspection_json(const runtime::Plan& plan, std::ostream& out) {
  const Json report = Json::parse(plan.report);
  const Json inspection = {
      {"target", report.at("target")},
      {"threads", report.at("threads")},
      {"cpu_features", plan.cpu_features},
      {"inputs", ports_json(plan.inputs)},
      {"outputs", ports_json(plan.outputs)},
      {"frame", plan.frame ? Json(describe_frame(plan)) : Json()},
      {"labels", plan.labels},
      {"metadata", Json::object_t(plan.metadata.begin(), plan.metadata.end())},
      {"memory",
       {{"weight_bytes", plan.constant_bytes},
        {"packed_bytes", plan.packing.bytes},
        {"code_bytes", plan.code_bytes},
        {"arena_bytes", plan.arena_bytes},
        {"scratch_bytes", plan.scratch_bytes}}},
      {"gpu", gpu_json(plan, report)},
      {"fallbacks", text_of(report, "fallbacks")},
      {"steps", report.at("steps")},
  };
  // A name in a model may be any bytes.
  out << inspection.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) << '\n';
}

std::string describe_bytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  const double kibibytes = static_cast<double>(bytes) / 1024;
  return kibibytes < 1024 ? fmt::format("{:.1f} KiB", kibibytes) : fmt::format("{:.1f} MiB", kibibytes / 1024);
}

}  // namespace kiln::cli
