#include "driver/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "driver/main_nodes.h"
#include "runtime/gpu_choice.h"

namespace kiln {
namespace {

using Json = nlohmann::ordered_json;

const char* kind_of(const Step& step, abi::StepKind kind) {
  switch (kind) {
    case abi::StepKind::launch: return "kernel";
    case abi::StepKind::check: return "check";
    case abi::StepKind::copy: return step.is_transfer() ? "copy" : "assign";
    case abi::StepKind::reserve: return "reserve";
    case abi::StepKind::append: return "append";
    case abi::StepKind::branch: return "if";
    case abi::StepKind::loop: break;
  }
  return "loop";
}

Json describe(const Step& step, const runtime::Step& planned, abi::Device gpu) {
  const Explanation& explanation = step.explanation;
  std::vector<std::string> ops;
  std::vector<std::string> nodes;
  for (const Origin& origin : explanation.origins) {
    if (std::ranges::find(ops, origin.op_type) == ops.end()) ops.push_back(origin.op_type);
    if (std::ranges::find(nodes, origin.name) == nodes.end()) nodes.push_back(origin.name);
  }
  Json layers = Json::array();
  for (const Origin& node : main_nodes(explanation.origins))
    layers.push_back({{"op", node.op_type}, {"node", node.name}});
  Json refused = Json::array();
  for (const auto& [implementation, reason] : explanation.refused)
    refused.push_back({{"implementation", implementation}, {"reason", reason}});
  const bool is_copy = step.is_transfer();
  Json description = {{"kind", kind_of(step, planned.kind)},
                      {"device", runtime::name_of(is_copy ? gpu : planned.device)},
                      {"symbol", planned.kind == abi::StepKind::launch ? planned.text : ""},
                      {"ops", ops},
                      {"nodes", nodes},
                      {"layers", layers},
                      {"implementation", explanation.implementation},
                      {"reason", explanation.reason},
                      {"knobs", explanation.knobs},
                      {"tuned", explanation.is_tuned},
                      {"refused", refused},
                      {"output", explanation.output},
                      {"flops", explanation.flops},
                      {"bytes", explanation.bytes}};
  if (is_copy) {
    const bool is_upload = step.device() == Device::gpu;
    description["from"] = runtime::name_of(is_upload ? abi::Device::cpu : gpu);
    description["to"] = runtime::name_of(is_upload ? gpu : abi::Device::cpu);
  } else if (step.device() == Device::gpu) {
    description["work_groups"] = planned.tasks;
    description["work_group_size"] = planned.threads;
  }
  if (step.as<BranchStep>() != nullptr) description["body"] = planned.body;
  if (explanation.is_int8) description["is_int8"] = true;
  if (explanation.arithmetic != Precision::fp32) description["arithmetic"] = name_of(explanation.arithmetic);
  if (explanation.is_range_check) description["is_range_check"] = true;
  if (explanation.is_work_a_bound) description["is_work_a_bound"] = true;
  if (explanation.fallback != Fallback::none) description["fallback"] = kiln::describe(explanation.fallback);
  return description;
}

}  // namespace

std::string make_report(const Plan& plan, const runtime::Plan& contents, const Target& target) {
  Json report = {{"target", target.name},
                 {"threads", target.threads()},
                 {"device", runtime::name_of(contents.gpu.device)},
                 {"precision", name_of(plan.precision)},
                 {"fallbacks", describe_fallbacks(plan)},
                 {"steps", Json::array()}};
  size_t bodies_end = 0;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    report["steps"].push_back(describe(plan.steps[i], contents.steps[i], contents.gpu.device));
    if (i < bodies_end) report["steps"].back()["is_in_body"] = true;
    bodies_end = std::max(bodies_end, i + 1 + contents.steps[i].body);
  }
  // A node's name is any bytes, and need not be UTF-8.
  return report.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string describe_fallbacks(const Plan& plan) {
  std::map<std::string, std::set<std::string>> ops_by_reason;
  for (const Step& step : plan.steps) {
    const Explanation& explanation = step.explanation;
    if (explanation.fallback == Fallback::none) continue;
    for (const Origin& origin : explanation.origins)
      ops_by_reason[describe(origin.fallback == Fallback::none ? explanation.fallback : origin.fallback)].insert(
          origin.op_type);
  }
  std::vector<std::string> clauses;
  clauses.reserve(ops_by_reason.size());
  for (const auto& [reason, ops] : ops_by_reason)
    clauses.push_back(fmt::format("{} ({})", fmt::join(ops, ", "), reason));
  return fmt::format("{}", fmt::join(clauses, "; "));
}

}  // namespace kiln
