// `kiln verify`: whether a model gives the right answers on a target, and if not, where it first goes wrong.
#include "tools/kiln/commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "driver/inputs/conversion.h"
#include "driver/inputs/read_inputs.h"
#include "driver/problems/reference.h"
#include "graph/onnx/import.h"
#include "support/difference.h"
#include "support/error.h"
#include "support/text.h"
#include "tools/kiln/rounding_noise.h"

namespace kiln::cli {
namespace {

using Names = std::vector<std::string>;

struct Value {
  HostTensor elements;
  Noise noise;
};
using Values = std::map<std::string, Value>;

/// What the nodes up to `last` hand on to the later ones, or give as one of the `outputs`.
Names values_after(const std::vector<DeclaredNode>& nodes, size_t last, const Names& outputs) {
  std::set<std::string> needed(outputs.begin(), outputs.end());
  for (const DeclaredNode& node : nodes | std::views::drop(last + 1))
    needed.insert(node.inputs.begin(), node.inputs.end());
  Names names;
  for (const DeclaredNode& node : nodes | std::views::take(last + 1))
    std::ranges::copy_if(node.outputs, std::back_inserter(names),
                         [&](const auto& name) { return needed.contains(name); });
  return names;
}

class Verifier {
 public:
  explicit Verifier(const VerifyArguments& arguments)
      : arguments_(arguments),
        is_problem_(problems::is_problem(arguments.model.path)),
        is_module_(is_module(arguments.model.path)) {
    if (is_module_ && arguments.expected.empty())
      throw UsageError("a module has no graph to build a reference from", "add --expect FILE, or give the .onnx file");
    const auto missing = arguments.expected.empty() ? MissingInputs::synthesize : MissingInputs::refuse;
    auto [model, given] = load(arguments.model, arguments.inputs, missing);
    inputs_ = match_inputs(model->plan().inputs, std::move(given), missing);
    for (const runtime::Port& port : model->plan().outputs) outputs_.push_back(port.name);
    precision_ = nlohmann::json::parse(model->plan().report).value("precision", "");
    actual_ = evaluate(*model, false);
  }

  void run(std::ostream& out) {
    const bool is_given = !arguments_.expected.empty();
    const Values expected = is_given ? read_expected() : (is_problem_ ? solve_problem() : cut_at(outputs_, true));
    Names inner;
    for (const auto& [name, value] : expected) {
      if (!actual_.contains(name)) inner.push_back(name);
    }
    if (!inner.empty()) actual_.merge(cut_at(inner, false));

    Table table({{"value"}, {"verdict"}, {"difference"}});
    for (const auto& [name, value] : expected) {
      const Difference difference = judge(actual_.at(name), value);
      table.add_row(
          {name, !difference.is_tolerable ? "WRONG" : (actual_.at(name).noise.changes_indices ? "not checked" : "ok"),
           difference.description});
    }
    for (const std::string& name : outputs_) {
      if (!expected.contains(name)) table.add_row({name, "not checked", ""});
    }
    table.print(out);
    const Names wrong = mismatches(actual_, expected);
    if (wrong.empty()) return;

    const std::string cause = fmt::format("{}: '{}' differs from {}", arguments_.model.users_path().string(),
                                          wrong.front(), is_given ? "what was expected" : "the reference's");
    if (is_problem_) throw InputError(cause, "check the inputs and --tolerance; if they are sound, please report it");
    if (is_module_) throw InputError(cause, "verify the .onnx file to find the node at fault");
    if (arguments_.model.camera.detection)
      throw InputError(cause,
                       "a score or an overlap near its threshold can do that; verify without --detect to look further");
    const bool is_optimised_away = !is_given || !mismatches(actual_, cut_at(wrong, true)).empty();
    const std::string node = describe(is_optimised_away ? first_to_leave_reference(wrong) : first_to_give(wrong));
    out << (is_optimised_away ? "first to diverge: " : "first to diverge, of those with an expected value: ")
        << printable(node) << '\n';
    throw InputError(fmt::format("{}, first at {}", cause, node),
                     is_optimised_away
                         ? "if that node ranks or rounds nearly equal values, this may be harmless; "
                           "otherwise please report it"
                         : "Kiln's reference build agrees with Kiln, so check the inputs; to look further "
                           "back, add earlier values by name to --expect");
  }

 private:
  Values evaluate(autotune::Runnable& model, bool is_reference) const {
    const std::vector<HostTensor> tensors = model.evaluate(inputs_);
    const bool needs_noise = !is_reference && !arguments_.tolerance;
    const auto noise = needs_noise ? rounding_noise(model, inputs_, tensors) : std::vector<Noise>(tensors.size());
    Values values;
    for (size_t k = 0; k < tensors.size(); ++k) values[model.plan().outputs[k].name] = {tensors[k], noise[k]};
    return values;
  }

  [[nodiscard]] Values solve_problem() const {
    const ImportOptions options = compile_options(arguments_.model).import;
    const problems::Statement statement(arguments_.model.path.string(), options);
    std::map<std::string, Array> inputs = options.constants;
    for (size_t k = 0; k < inputs_.size(); ++k) inputs[statement.graph().inputs[k].name] = to_array(inputs_[k]);
    return {{outputs_.front(), Value{to_tensor(reference_answer(statement, inputs))}}};
  }

  /// Compiles the model again, with these as its outputs. A reference runs here, on the CPU.
  [[nodiscard]] Values cut_at(const Names& names, bool is_reference) const {
    const ModelArgument& given = arguments_.model;
    ModelArgument model = given;
    if (is_reference)
      model = {.path = given.path, .shapes = given.shapes, .constants = given.constants, .camera = given.camera};
    model.is_reference = is_reference;
    // The boxes are no value of the model's own, so a cut ends before their stages.
    const bool is_whole = model.camera.detection && names == outputs_;
    model.outputs = is_whole ? given.outputs : names;
    if (!is_whole) model.camera.detection.reset();
    model.dump_directory.reset();
    model.log.is_required = false;
    model.is_quiet = true;
    return evaluate(*load(model, inputs_of_run(given, arguments_.inputs)).model, is_reference);
  }

  /// Those without a name are for the outputs that nothing names, in order.
  [[nodiscard]] Values read_expected() const {
    const auto files = transformed(arguments_.expected, parse_input_argument);
    std::vector<GivenTensor> tensors = read_inputs(files, {}, [] { return std::vector<ExpectedInput>(); });
    std::ranges::stable_partition(tensors, [](const GivenTensor& each) { return !each.name.empty(); });
    Values expected;
    for (const auto& [name, source, tensor] : tensors) {
      const auto output = std::ranges::find_if(outputs_, [&, &wanted = name](const std::string& each) {
        return wanted.empty() ? !expected.contains(each) : each == wanted;
      });
      if (output == outputs_.end() && (name.empty() || is_module_ || is_problem_)) {
        throw InputError(fmt::format("{}: the model has no output for it", source),
                         "the outputs are " + joined(outputs_, ", "));
      }
      if (!expected.emplace(name.empty() ? *output : name, Value{tensor}).second)
        throw InputError(fmt::format("{}: '{}' is expected twice", source, name), "give each value once");
    }
    if (expected.empty()) throw InputError("the files of --expect hold no tensor", "save the outputs in them");
    return expected;
  }

  [[nodiscard]] double tolerance_for(const HostTensor& value) const {
    if (is_problem_ && problems::Settings(arguments_.model.path.string()).type() == float64 && is_real(value.type))
      return arguments_.tolerance.value_or(1e-10);
    if (!is_real(value.type)) return arguments_.tolerance.value_or(0);
    if (precision_ == name_of(Precision::bf16)) return arguments_.tolerance.value_or(5e-2);
    const bool is_half = value.type == abi::ElementType::float16 || precision_ == name_of(Precision::fp16);
    return arguments_.tolerance.value_or(is_half ? 2e-2 : 1e-3);
  }

  [[nodiscard]] Difference judge(const Value& actual, const Value& expected) const {
    Difference difference = compare_tensors(actual.elements, expected.elements, tolerance_for(expected.elements));
    if (difference.is_tolerable) return difference;
    const Noise& noise = actual.noise;
    if (noise.changes_indices) return {true, "it differs, as it does between two right runs of this quantised model"};
    if (noise.errors.worst == 0 || actual.elements.shape != expected.elements.shape) return difference;
    // The mean shows a small fault in many elements, which the worst alone would hide.
    const Errors errors = errors_of(actual.elements, expected.elements);
    if (errors.worst > noise.errors.worst || errors.root_mean_square > noise.errors.root_mean_square) return difference;
    return {true, fmt::format("relative error {:.2g}, within this quantised model's noise of {:.2g}", errors.worst,
                              noise.errors.worst)};
  }

  [[nodiscard]] Names mismatches(const Values& actual, const Values& expected) const {
    Names wrong;
    for (const auto& [name, value] : expected) {
      if (!judge(actual.at(name), value).is_tolerable) wrong.push_back(name);
    }
    return wrong;
  }

  /// A value that no node gives is an input or a constant.
  [[nodiscard]] Origin first_to_give(const Names& wrong) const {
    for (const DeclaredNode& node : declared_nodes(arguments_.model.path, wrong)) {
      if (std::ranges::find_first_of(node.outputs, wrong) != node.outputs.end()) return node.origin;
    }
    return {wrong.front(), "an input"};
  }

  /// Bisects by cutting the graph. Making every value an output instead would undo the fusions that may be at fault.
  [[nodiscard]] Origin first_to_leave_reference(const Names& wrong) const {
    const std::vector<DeclaredNode> nodes = declared_nodes(arguments_.model.path, wrong);
    if (nodes.empty()) return first_to_give(wrong);
    const auto agrees_after = [&](size_t last) {
      const Names names = values_after(nodes, last, wrong);
      return mismatches(cut_at(names, false), cut_at(names, true)).empty();
    };
    const auto candidates = std::views::iota(size_t{0}, nodes.size() - 1);
    return nodes[std::ranges::partition_point(candidates, agrees_after) - candidates.begin()].origin;
  }

  const VerifyArguments& arguments_;
  std::string precision_;
  bool is_problem_;
  bool is_module_;
  std::vector<HostTensor> inputs_;
  Names outputs_;
  Values actual_;
};

}  // namespace

void verify_command(const VerifyArguments& arguments, std::ostream& out) {
  if (!problems::is_batch(arguments.model.path)) {
    Verifier(arguments).run(out);
    return;
  }
  const std::vector<ModelArgument> all = each_problem(arguments.model);
  Names failed;
  VerifyArguments one = arguments;
  for (const ModelArgument& problem : all) {
    one.model = problem;
    out << problem.path.string() << '\n';
    try {
      Verifier(one).run(out);
    } catch (const InputError& error) {
      std::cerr << "error: " << printable_lines(error.what()) << '\n';
      failed.push_back(problem.path.string());
    }
  }
  if (failed.empty()) return;
  throw InputError(fmt::format("{} of {} problems failed", failed.size(), all.size()),
                   "the first is " + failed.front());
}

}  // namespace kiln::cli
