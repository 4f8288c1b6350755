#include "driver/standalone/application_folder.h"

#include <fmt/format.h>

#include <cctype>
#include <fstream>
#include <iostream>

#include "driver/digest.h"
#include "driver/module_writer.h"
#include "driver/standalone/standalone.h"
#include "runtime/kiln.h"
#include "support/files.h"

namespace kiln::standalone {
namespace {

constexpr std::string_view loader_header_form = R"(// {marker}
#pragma once

#include <kiln.h>

#ifdef __cplusplus
extern "C" {{
#endif

{ports}
/// Loads the copy of {module} that is linked into this program. `options` may be null.
kiln_status load_{name}(const kiln_load_options* options, kiln_model** model);

#ifdef __cplusplus
}}
#endif
)";

constexpr std::string_view source_form = R"(// {marker}
#include "{name}_kiln.h"

// The assembler looks in its working folder and then on the include path. The digest in the name keeps it from taking
// another module. With link-time optimisation it would have no include path, so compile this file with -fno-lto.
__asm__(
    ".pushsection .rodata\n"
    "kiln_begin_{name}: .incbin \"{module}\"\n"
    "kiln_end_{name}:\n"
    ".popsection");

extern const char kiln_begin_{name}[] __attribute__((visibility("hidden")));
extern const char kiln_end_{name}[] __attribute__((visibility("hidden")));

kiln_status load_{name}(const kiln_load_options* options, kiln_model** model) {{
  const size_t bytes = (uintptr_t)kiln_end_{name} - (uintptr_t)kiln_begin_{name};
  return kiln_model_load_from_memory_with_options(kiln_begin_{name}, bytes, options, model);
}}
)";

constexpr std::string_view main_form =
    R"(// Runs the model once on zeros. This file is yours: Kiln writes it only where there is none.
#include <stdio.h>
#include <stdlib.h>

#include "{name}_kiln.h"

static void check(kiln_status status) {{
  if (status == KILN_OK) return;
  fprintf(stderr, "error: %s\n", kiln_last_error());
  exit(1);
}}

int main(void) {{
  kiln_model* model = NULL;
  kiln_session* session = NULL;
  check(load_{name}(NULL, &model));
  check(kiln_session_create(model, 0, &session));

  const size_t input_count = kiln_model_input_count(model);
  const size_t output_count = kiln_model_output_count(model);
  kiln_input* inputs = calloc(input_count, sizeof *inputs);
  kiln_output* outputs = calloc(output_count, sizeof *outputs);
  for (size_t i = 0; i < input_count; ++i) {{
    inputs[i].bytes = kiln_model_input(model, i)->bytes;
    inputs[i].data = calloc(1, inputs[i].bytes);
  }}
  for (size_t i = 0; i < output_count; ++i) {{
    outputs[i].bytes = kiln_model_output(model, i)->bytes;
    outputs[i].data = calloc(1, outputs[i].bytes);
  }}

  // A camera program repeats only this call, with each new frame in `inputs`.
  check(kiln_session_run(session, inputs, input_count, outputs, output_count));
  for (size_t i = 0; i < output_count; ++i) printf("output %zu: %zu bytes\n", i, kiln_session_output(session, i)->bytes);

  kiln_session_free(session);
  kiln_model_free(model);
  return 0;
}}
)";

constexpr std::string_view cmake_text = R"(# This file is yours: Kiln writes it only where there is none.
cmake_minimum_required(VERSION 3.16)
project(kiln_application C)
# The copy in kiln-runtime serves unless CMAKE_PREFIX_PATH names another.
find_package(kiln REQUIRED HINTS ${CMAKE_CURRENT_SOURCE_DIR}/kiln-runtime CMAKE_FIND_ROOT_PATH_BOTH)

# Each model in this folder becomes a library NAME_kiln, with the function load_NAME.
file(GLOB sources CONFIGURE_DEPENDS *_kiln.c)
foreach(source ${sources})
  get_filename_component(library ${source} NAME_WE)
  add_library(${library} STATIC ${source})
  target_include_directories(${library} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(${library} PRIVATE -fno-lto)
  target_link_libraries(${library} PUBLIC kiln::runtime)
  list(APPEND libraries ${library})
endforeach()

# A larger project takes only the libraries, with add_subdirectory.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  add_executable(main main.c)
  target_link_libraries(main PRIVATE ${libraries})
  # On another machine it finds libkiln.so.1 beside itself, or in a copy of this whole folder.
  set_target_properties(main PROPERTIES BUILD_RPATH "$ORIGIN;$ORIGIN/../kiln-runtime/lib")
endif()
)";

std::string describe_ports(std::string_view kind, const std::vector<runtime::Port>& ports) {
  std::string lines;
  for (size_t index = 0; index < ports.size(); ++index) {
    const runtime::Port& port = ports[index];
    lines += fmt::format("// {} {}: {} {}\n", kind, index, c_name(port.name), describe(port));
  }
  return lines;
}

/// The module that an earlier `emit` named in `header`, or nothing.
std::string module_named_in(const std::filesystem::path& header, const std::string& name) {
  std::ifstream file(header);
  for (std::string word; file >> word;) {
    if (word.starts_with(name + "-") && word.ends_with(".kiln") && word.find('/') == std::string::npos) return word;
  }
  return "";
}

}  // namespace

std::string c_name(std::string_view text) {
  std::string name(text);
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return name;
}

std::vector<std::string> write_application_folder(const runtime::Plan& contents, const std::string& name,
                                                  const std::filesystem::path& folder) {
  const std::string header = name + "_kiln.h";
  const std::string source = name + "_kiln.c";
  require_replaceable(folder / header);
  require_replaceable(folder / source);

  const std::string earlier = module_named_in(folder / header, name);
  const std::vector<std::byte> bytes = module_bytes(contents);
  const std::string module = fmt::format("{}-{}.kiln", name, digest_of(bytes));
  write_file(folder / module, bytes);
  std::vector<std::string> written = {module};
  const auto write = [&](const std::string& file, std::string_view text) {
    write_file(folder / file, text);
    written.push_back(file);
  };
  const std::string ports = describe_ports("Input", contents.inputs) + describe_ports("Output", contents.outputs);
  const auto fill = [&](std::string_view form) {
    return fmt::format(fmt::runtime(form), fmt::arg("marker", marker), fmt::arg("name", name),
                       fmt::arg("module", module), fmt::arg("ports", ports));
  };
  write(header, fill(loader_header_form));
  write(source, fill(source_form));
  if (!std::filesystem::exists(folder / "main.c")) write("main.c", fill(main_form));
  if (!std::filesystem::exists(folder / "CMakeLists.txt")) write("CMakeLists.txt", cmake_text);
  if (std::error_code ignored; !earlier.empty() && earlier != module) {
    std::filesystem::remove(folder / earlier, ignored);
    std::cerr << fmt::format("note: this replaces the folder's model '{}'; another --name would keep both\n", name);
  }
  return written;
}

}  // namespace kiln::standalone
