#include "ir/printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "ir/affine.h"
#include "ir/routine.h"
#include "ir/traversal.h"

namespace kiln {
namespace {

std::string literal(const Expr& constant) {
  const Type type = constant.type();
  const Scalar value = constant.node().value;
  if (type.is_bool()) return value.integer != 0 ? "true" : "false";
  if (type == int64) return fmt::format("{}", value.integer);
  if (type == float32) return fmt::format("{}f", static_cast<float>(value.real));
  return type.is_float() ? fmt::format("{}({})", to_string(type), value.real)
                         : fmt::format("{}({})", to_string(type), value.integer);
}

class Printer {
 public:
  [[nodiscard]] const std::string& text() const { return text_; }

  void line(std::string_view content) { text_ += fmt::format("{:{}}{}\n", "", 2 * depth_, content); }

  std::string name_of(const Tensor& tensor) { return unique_name(tensor.node()->serial, tensor.name()); }

  std::string declaration(const Tensor& tensor) {
    const std::string name = name_of(tensor);
    const Range range = tensor.range();
    const bool is_narrowed = tensor.type().is_integer() && range != Range::of(tensor.type());
    return fmt::format("{}: {}[{}]{}", name, to_string(tensor.type()), list(tensor.shape()),
                       is_narrowed ? fmt::format(" from {} to {}", range.min, range.max) : "");
  }

  std::string expression(const Expr& expr) {
    if (const auto bound = bindings_.find(expr); bound != bindings_.end()) return bound->second;
    const std::vector<Expr>& operands = expr.operands();
    switch (expr.op()) {
      case Op::constant: return literal(expr);
      case Op::variable: return unique_name(expr.node().value.integer, expr.node().name);
      case Op::sum: return sum(Affine(expr));
      case Op::load: return access(expr.tensor(), index_of(expr), predicate_of(expr));
      case Op::block_load: return "block " + access(expr.tensor(), operands, truth(true));
      case Op::cast: return fmt::format("{}({})", to_string(expr.type()), list(operands));
      case Op::bit_cast: return fmt::format("bit_cast<{}>({})", to_string(expr.type()), list(operands));
      case Op::ramp: return fmt::format("ramp({}, {})", list(operands), expr.type().lanes);
      case Op::broadcast: return fmt::format("x{}({})", expr.type().lanes, list(operands));
      default: break;
    }
    if (symbol(expr.op()).empty()) return fmt::format("{}({})", name(expr.op()), list(operands));
    const std::string left = operand(operands[0]);
    return fmt::format("{} {} {}", left, symbol(expr.op()), operand(operands[1]));
  }

  void statement(const Stmt& stmt) {
    static constexpr std::array kinds = {"for", "unrolled", "vectorized", "parallel", "threaded"};
    bind_shared_parts(own_expressions(stmt));
    if (const auto* loop = stmt.as<For>()) {
      const std::string bounds = span(loop->variable, loop->begin, loop->end);
      nested(fmt::format("{} {}{}{}{}:", kinds[static_cast<size_t>(loop->kind)], bounds, loop->peel ? " (peel)" : "",
                         loop->double_buffer ? " (double buffer)" : "", loop->tensorize ? " (tensorize)" : ""),
             loop->body);
    } else if (const auto* repetition = stmt.as<While>()) {
      nested(fmt::format("while {}:", expression(repetition->condition)), repetition->body);
    } else if (const auto* branch = stmt.as<If>()) {
      nested(fmt::format("if {}:", expression(branch->condition)), branch->body);
    } else if (const auto* store = stmt.as<Store>()) {
      const std::string destination = access(store->tensor, store->index, store->predicate);
      line(fmt::format("{}{} = {}", store->is_block ? "block " : "", destination, expression(store->value)));
    } else if (const auto* allocation = stmt.as<Allocate>()) {
      nested(fmt::format("allocate {}{}:", allocation->is_shared ? "shared " : "", declaration(allocation->tensor)),
             allocation->body);
    } else if (const auto* prefetch = stmt.as<Prefetch>()) {
      line(fmt::format("prefetch {} to {}", access(prefetch->tensor, prefetch->index, truth(true)),
                       prefetch->level == CacheLevel::l1 ? "L1" : "L2"));
    } else if (const auto* barrier = stmt.as<Barrier>()) {
      line(barrier->covers_parameters ? "barrier, for parameters too" : "barrier");
    } else if (const auto* block = stmt.as<Block>()) {
      for (const Stmt& inner : block->statements) statement(inner);
    }
  }

  void kernel(const Kernel& kernel) {
    const auto parameters =
        transformed(kernel.parameters, [&](const Tensor& parameter) { return declaration(parameter); });
    std::string launch = span(kernel.task, 0, kernel.tasks);
    if (kernel.threads > 1) launch += ", " + span(kernel.thread, 0, kernel.threads);
    if (kernel.sub_group > 1) launch += fmt::format(" in sub-groups of {}", kernel.sub_group);
    for (const abi::Texture& texture : kernel.textures)
      launch += fmt::format(", with parameter {} as a texture {} wide", texture.operand, texture.width);
    if (kernel.may_flush_denormals) launch += ", flushing denormals";
    if (kernel.is_in_range.defined()) launch += ", noting overflows";
    nested(fmt::format("kernel {}({}) for {}:", kernel.name, fmt::join(parameters, ", "), launch), kernel.body);
  }

  void stage(const Tensor& tensor) {
    static constexpr std::array combiners = {"sum", "product", "min", "max"};
    const Stage& stage = tensor.stage();
    bind_shared_parts({stage.value});
    std::string definition = name_of(tensor);
    definition += fmt::format("[{}] = ", spans(stage.axes, tensor.shape()));
    if (const auto& reduction = stage.reduction) {
      definition += fmt::format("{} over {}", combiners[static_cast<size_t>(reduction->combiner)],
                                spans(reduction->axes, reduction->extents));
      definition += reduction->where.is(1) ? ": " : fmt::format(" where {}: ", expression(reduction->where));
    }
    line(definition + expression(stage.value));
  }

  void routine(const Tensor& tensor) {
    const Routine& routine = tensor.routine();
    std::vector<std::string> arguments;
    for (const Tensor& operand : routine.operands) {
      stage(operand);
      arguments.push_back(name_of(operand));
    }
    line(fmt::format("{} = {}({})", declaration(tensor), routine.name, fmt::join(arguments, ", ")));
  }

 private:
  std::string unique_name(int64_t serial, const std::string& name) {
    auto [entry, is_new] = names_.try_emplace(serial);
    if (is_new) {
      const int earlier = name_counts_[name]++;
      entry->second = earlier == 0 ? name : fmt::format("{}'{}", name, earlier);
    }
    return entry->second;
  }

  /// Gives a line of its own to each computed value with several users, or the text could grow exponentially.
  void bind_shared_parts(const std::vector<Expr>& roots) {
    bindings_.clear();
    const std::vector<Expr> all = parts(roots);
    std::unordered_map<Expr, int> users;
    for (const Expr& part : all) {
      for (const Expr& operand : part.operands()) ++users[operand];
    }
    for (const Expr& part : all) {
      const bool is_short =
          std::ranges::all_of(part.operands(), [](const Expr& inner) { return inner.operands().empty(); });
      if (users[part] < 2 || is_short) continue;
      const std::string name = fmt::format("t{}", bindings_.size());
      line(fmt::format("let {} = {}", name, expression(part)));
      bindings_.emplace(part, name);
    }
  }

  void nested(std::string_view heading, const Stmt& body) {
    line(heading);
    ++depth_;
    statement(body);
    --depth_;
  }

  std::string operand(const Expr& expr) {
    const bool is_compound = (expr.op() == Op::sum || !symbol(expr.op()).empty()) && !bindings_.contains(expr);
    return is_compound ? fmt::format("({})", expression(expr)) : expression(expr);
  }

  std::string sum(const Affine& form) {
    std::string text;
    const auto append = [&](int64_t coefficient, const std::string& atom) {
      const uint64_t magnitude = coefficient < 0 ? 0 - static_cast<uint64_t>(coefficient) : coefficient;
      if (!text.empty() || coefficient < 0) text += text.empty() ? "-" : (coefficient < 0 ? " - " : " + ");
      text += magnitude == 1 && !atom.empty() ? atom : fmt::format("{}{}{}", magnitude, atom.empty() ? "" : "*", atom);
    };
    for (const auto& [atom, coefficient] : form.terms) append(coefficient, operand(atom));
    if (form.constant != 0) append(form.constant, "");
    return text;
  }

  std::string list(const std::vector<Expr>& expressions) {
    std::string text;
    for (const Expr& expr : expressions) text += (text.empty() ? "" : ", ") + expression(expr);
    return text;
  }

  std::string access(const Tensor& tensor, const Index& index, const Expr& predicate) {
    std::string text = name_of(tensor);
    text += "[" + list(index);
    return text + (predicate.range().min == 1 ? "]" : fmt::format(" if {}]", expression(predicate)));
  }

  std::string span(const Expr& variable, const Expr& begin, const Expr& end) {
    std::string text = expression(variable);
    text += " in " + operand(begin);
    return text + ".." + operand(end);
  }

  std::string spans(const Index& axes, const Shape& extents) {
    std::string text;
    for (size_t i = 0; i < axes.size(); ++i) text += (i == 0 ? "" : ", ") + span(axes[i], 0, extents[i]);
    return text;
  }

  std::string text_;
  int depth_ = 0;
  std::unordered_map<int64_t, std::string> names_;
  std::unordered_map<std::string, int> name_counts_;
  std::unordered_map<Expr, std::string> bindings_;
};

}  // namespace

std::string to_string(const Expr& expr) { return Printer().expression(expr); }

std::string to_string(const Stmt& stmt) {
  Printer printer;
  printer.statement(stmt);
  return printer.text();
}

std::string to_string(const Kernel& kernel) {
  Printer printer;
  printer.kernel(kernel);
  return printer.text();
}

std::string describe(const Tensor& tensor) {
  std::vector<std::string> extents;
  for (const Expr& extent : tensor.shape()) {
    const auto [least, greatest] = extent.range();
    extents.push_back(extent.as_integer() ? std::to_string(greatest)
                                          : fmt::format("{}..{}", std::max<int64_t>(least, 0), greatest));
  }
  return fmt::format("{}[{}]", to_string(tensor.type()), fmt::join(extents, ","));
}

std::string print_stages(const Tensor& tensor) {
  Printer printer;
  for (const Tensor& next : network_of({tensor})) {
    if (next.is_routine()) {
      printer.routine(next);
    } else if (!next.is_placeholder()) {
      printer.stage(next);
    }
  }
  return printer.text();
}

}  // namespace kiln
