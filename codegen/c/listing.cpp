#include "codegen/c/listing.h"

#include <fmt/format.h>

namespace kiln::codegen::c {
namespace {

/// A longer expression gets a line of its own even if it is used once.
constexpr size_t longest_in_place = 90;

/// What stands for a value where it is used.
struct Spelling {
  std::string text;
  Precedence precedence = Precedence::postfix;
};

std::string spell(const Code& code, const std::vector<Spelling>& values) {
  std::string text;
  for (const Code::Part& part : code.parts) {
    if (!part.value) {
      text += part.text;
    } else if (const Spelling& value = values[*part.value]; value.precedence < part.context) {
      text += "(" + value.text + ")";
    } else {
      text += value.text;
    }
  }
  return text;
}

std::string_view kind_of(Type type) {
  if (type.is_bool()) return "test";
  return type.is_float() ? "t" : "n";
}

}  // namespace

Code Listing::share(const Code& code, std::string_view name) {
  if (code.as_value()) return code;
  lines_.push_back({.code = code, .depth = depth_, .is_value = true, .name = std::string(name)});
  Code use = code;
  use.parts = {{.value = lines_.size() - 1}};
  return use;
}

Code Listing::pin(const Code& code, std::string_view name) {
  Code use = share(code);
  use.is_collective = false;
  Line& line = lines_[use.as_value().value()];
  line.is_pinned = true;
  if (line.name.empty()) line.name = name;
  return use;
}

void Listing::open_block(Code heading) {
  add(heading << " {");
  ++depth_;
}

void Listing::close_block() {
  --depth_;
  add("}");
}

std::vector<int> Listing::count_uses() const {
  std::vector<int> uses(lines_.size());
  for (size_t i = lines_.size(); i-- > 0;) {
    if (lines_[i].is_value && uses[i] == 0) continue;
    for (const Code::Part& part : lines_[i].code.parts) {
      if (part.value) ++uses[*part.value];
    }
  }
  return uses;
}

std::string Listing::text(Dialect& dialect, Identifiers& identifiers) const {
  const std::vector<int> uses = count_uses();
  std::vector<Spelling> values(lines_.size());
  std::string text;
  for (size_t i = 0; i < lines_.size(); ++i) {
    const Line& line = lines_[i];
    if (line.is_value && uses[i] == 0) continue;
    std::string content = spell(line.code, values);
    if (line.is_value) {
      if (uses[i] == 1 && !line.is_pinned && content.size() <= longest_in_place) {
        values[i] = {std::move(content), line.code.precedence};
        continue;
      }
      values[i].text = identifiers.fresh(line.name.empty() ? kind_of(line.code.type) : line.name);
      content = fmt::format("const {} {} = {};", dialect.type_name(line.code.type), values[i].text, content);
    }
    text += fmt::format("{:{}}{}\n", "", 2 * line.depth, content);
  }
  return text;
}

}  // namespace kiln::codegen::c
