// Names in a model may hold any bytes, and they appear in messages. Inside the importer their control characters are
// spelt out, so that none can end a message or start a line. Only a graph's ports get their own bytes back.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace google::protobuf {
class Message;
}

namespace kiln {

/// For example "a\x0ab" for a name with a line break in it.
std::string spelt_out(std::string_view name);

/// A name for a command that the user may paste into a shell: itself if that is safe, and otherwise "NAME".
std::string_view name_in_command(std::string_view name);

class Spellings {
 public:
  /// Changes every text in a message of the ONNX schema.
  void spell_out(google::protobuf::Message& message);

  [[nodiscard]] const std::string& original(const std::string& name) const;

 private:
  std::map<std::string, std::string> originals_;
};

}  // namespace kiln
