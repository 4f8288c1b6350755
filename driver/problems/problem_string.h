// Problem strings, such as `op:gemm,m=64,n=128:256`, which stand for a single operator wherever a model may.
// Every function throws `InputError`.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ir/type.h"

namespace kiln::problems {

bool is_problem(const std::filesystem::path& model);

/// Whether it is a string with a list of values, or a file of strings.
bool is_batch(const std::filesystem::path& model);

/// The problems of a string or of a file, in order, each with one value for each key. The last list varies fastest.
std::vector<std::string> expand(const std::filesystem::path& model);

struct Key {
  enum class Kind : uint8_t { size, positive, real, choice };

  std::string name;
  Kind kind = Kind::size;
  /// A value, or the name of the key whose value it takes. Empty if the key must be given, or is a choice.
  std::string fallback;
  std::vector<std::string> choices;  ///< The first is the default.
};

/// One problem's operator, with a valid value for each of its keys.
class Settings {
 public:
  explicit Settings(const std::string& problem);

  [[nodiscard]] const std::string& op() const { return op_; }
  [[nodiscard]] bool is_given(const std::string& key) const { return given_.contains(key); }

  [[nodiscard]] int64_t size(const std::string& key) const;
  [[nodiscard]] double real(const std::string& key) const;
  [[nodiscard]] bool is(const std::string& key, std::string_view choice) const { return values_.at(key) == choice; }
  /// From `dtype`.
  [[nodiscard]] Type type() const;

  /// The operator and the choices that were given, without any number. It is what a sweep's problems have in common.
  [[nodiscard]] const std::string& variant() const { return variant_; }

 private:
  std::string op_;
  std::string variant_;
  std::map<std::string, std::string> given_;
  std::map<std::string, std::string> values_;
};

}  // namespace kiln::problems
