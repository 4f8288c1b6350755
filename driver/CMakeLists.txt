# Debian's libzip and libexif packages have no CMake files, and its stb is prebuilt.
find_library(KILN_ZIP zip REQUIRED)
find_library(KILN_STB stb REQUIRED)
find_library(KILN_EXIF exif REQUIRED)

kiln_library(driver
  PUBLIC kiln_ir kiln_passes kiln_ops kiln_graph kiln_codegen kiln_runner kiln_autotune
  PRIVATE fmt::fmt json onnx_schema ${KILN_ZIP} ${KILN_STB} ${KILN_EXIF})

# For programs that include driver/kiln_ir.h.
add_library(kiln::ir ALIAS kiln_driver)
target_compile_features(kiln_driver PUBLIC cxx_std_20)

add_executable(kiln cli/main.cpp)
target_link_libraries(kiln PRIVATE kiln_driver)
# The IR's small nodes fragment glibc's heap, which then slows as a model grows. ASan brings its own allocator.
if(NOT KILN_SANITIZE)
  find_library(KILN_MIMALLOC mimalloc REQUIRED)
  target_link_libraries(kiln PRIVATE ${KILN_MIMALLOC})
  target_compile_definitions(kiln PRIVATE KILN_USES_MIMALLOC)
endif()
kiln_install_program(kiln compiler)
install(FILES ../README.md ../CHANGELOG.md TYPE DOC COMPONENT compiler)
install(DIRECTORY ../docs TYPE DOC COMPONENT compiler)
