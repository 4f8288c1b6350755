kiln_library(commands PUBLIC kiln_autotune kiln_quantize kiln_tools PRIVATE json)
target_compile_options(kiln_commands PRIVATE -Os)  # It only parses and prints, and builds sooner so.

add_executable(kiln main.cpp)
target_link_libraries(kiln PRIVATE kiln_commands)
target_compile_options(kiln PRIVATE -Os)
# The IR's small nodes fragment glibc's heap, which then slows as a model grows. ASan brings its own allocator.
if(NOT KILN_SANITIZE)
  find_library(KILN_MIMALLOC mimalloc REQUIRED)
  target_link_libraries(kiln PRIVATE ${KILN_MIMALLOC})
  target_compile_definitions(kiln PRIVATE KILN_USES_MIMALLOC)
endif()
kiln_install_program(kiln compiler)
install(FILES ../../README.md ../../CHANGELOG.md TYPE DOC COMPONENT compiler)
install(DIRECTORY ../../docs ../../examples TYPE DOC COMPONENT compiler)
