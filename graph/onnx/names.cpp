#include "graph/onnx/names.h"

#include <fmt/format.h>
#include <google/protobuf/message.h>

#include <algorithm>
#include <cctype>
#include <vector>

namespace kiln {
namespace {

using google::protobuf::FieldDescriptor;

bool is_control(unsigned char byte) { return byte < ' ' || byte == 0x7f; }

}  // namespace

std::string spelt_out(std::string_view name) {
  std::string text;
  for (const unsigned char byte : name)
    text += is_control(byte) ? fmt::format("\\x{:02x}", byte) : std::string(1, static_cast<char>(byte));
  return text;
}

std::string_view name_in_command(std::string_view name) {
  const auto is_plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || std::string_view("_./:-").find(static_cast<char>(byte)) != std::string_view::npos;
  };
  return std::ranges::all_of(name, is_plain) ? name : "NAME";
}

void Spellings::spell_out(google::protobuf::Message& message) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool is_text = field->cpp_type() == FieldDescriptor::CPPTYPE_STRING && field->name() != "raw_data";
    if (!is_text && field->message_type() == nullptr) continue;
    const bool is_list = field->is_repeated();
    for (int k = 0; k < (is_list ? reflection.FieldSize(message, field) : 1); ++k) {
      if (!is_text) {
        spell_out(is_list ? *reflection.MutableRepeatedMessage(&message, field, k)
                          : *reflection.MutableMessage(&message, field));
        continue;
      }
      std::string text =
          is_list ? reflection.GetRepeatedString(message, field, k) : reflection.GetString(message, field);
      if (std::ranges::none_of(text, is_control)) continue;
      const std::string spelt = spelt_out(text);
      is_list ? reflection.SetRepeatedString(&message, field, k, spelt) : reflection.SetString(&message, field, spelt);
      if (field->name() != "doc_string") originals_.emplace(spelt, std::move(text));
    }
  }
}

const std::string& Spellings::original(const std::string& name) const {
  const auto found = originals_.find(name);
  return found == originals_.end() ? name : found->second;
}

}  // namespace kiln
