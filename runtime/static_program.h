#pragma once

#include <link.h>

#include <algorithm>

namespace kiln::runtime {

/// Whether the program names no dynamic linker, so that `dlopen` is of no use. Only linking decides that, so the static
/// library cannot know it when it is compiled.
inline bool is_static_program() {
  static const bool is_static = [] {
    bool has_linker = false;
    const auto look_at_first = [](dl_phdr_info* program, size_t, void* answer) {
      *static_cast<bool*>(answer) = std::any_of(program->dlpi_phdr, program->dlpi_phdr + program->dlpi_phnum,
                                                [](const Elf64_Phdr& segment) { return segment.p_type == PT_INTERP; });
      return 1;
    };
    dl_iterate_phdr(look_at_first, &has_linker);
    return !has_linker;
  }();
  return is_static;
}

}  // namespace kiln::runtime
