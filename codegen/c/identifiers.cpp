#include "codegen/c/identifiers.h"

#include <fmt/format.h>

namespace kiln::codegen::c {
namespace {

/// Keywords, types, lower-case macros, and the functions that kernels call. Other built-ins may be shadowed.
constexpr std::string_view reserved_words =
    " alignas alignof and and_eq asm assert auto barrier bit_cast bitand bitor bool break case catch ceil ceilf char"
    " class compl complex concept const const_cast constant consteval constexpr constinit continue decltype default"
    " delete do double dynamic_cast else enum errno event_t explicit export extern fabs fabsf false float floor floorf"
    " fma fmaf for friend generic global goto half hfma if image1d_t image2d_t image3d_t imaginary inline int kernel"
    " linux local long mad max min mutable namespace new noexcept not not_eq nullptr operator or or_eq pipe private"
    " protected public quad read_only read_write register reinterpret_cast requires restrict return rint rintf"
    " sampler_t short signed size_t sizeof sqrt sqrtf static static_assert static_cast stderr stdin stdout struct"
    " switch template this thread_local throw true try typedef typeid typename typeof uchar uint ulong uniform union"
    " unix unsigned ushort using vec_step virtual vload void volatile vstore wchar_t while write_only xor xor_eq ";

constexpr size_t longest_name = 32;

bool is_digit(char character) { return '0' <= character && character <= '9'; }

/// Lower case keeps clear of most macros.
std::string sanitized(std::string_view name) {
  std::string result;
  for (char character : name.substr(name.size() - std::min(name.size(), longest_name))) {
    if ('A' <= character && character <= 'Z') character = static_cast<char>(character - 'A' + 'a');
    if (is_digit(character) || ('a' <= character && character <= 'z')) {
      result += character;
    } else if (!result.empty() && result.back() != '_') {
      result += '_';
    }
  }
  if (result.ends_with('_')) result.pop_back();
  for (const std::string_view family : {"as_", "cl_", "co_", "convert_", "get_", "intel_"}) {
    if (result.starts_with(family)) return "v_" + result;
  }
  return result.empty() || is_digit(result[0]) ? "v" + result : result;
}

/// Digits at the end are ignored, for the sake of vector types.
bool is_reserved(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  return reserved_words.find(fmt::format(" {} ", stem)) != std::string_view::npos;
}

}  // namespace

std::string Identifiers::fresh(std::string_view name) {
  const std::string stem = sanitized(name);
  int& number = last_numbers_.try_emplace(stem, 1).first->second;
  std::string identifier = stem;
  while (is_reserved(identifier) || !taken_.insert(identifier).second)
    identifier = fmt::format("{}_{}", stem, ++number);
  return identifier;
}

}  // namespace kiln::codegen::c
