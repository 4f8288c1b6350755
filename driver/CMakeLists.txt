# Debian's libzip and libexif packages have no CMake files.
find_library(KILN_ZIP zip REQUIRED)
find_library(KILN_EXIF exif REQUIRED)

kiln_header_package(stb_headers stb/stb_image.h libstb-dev)
configure_file(${PROJECT_SOURCE_DIR}/cmake/stb.c.in stb.c COPYONLY)
add_library(kiln_stb STATIC ${CMAKE_CURRENT_BINARY_DIR}/stb.c)
target_link_libraries(kiln_stb PUBLIC stb_headers)
target_compile_options(kiln_stb PRIVATE -w)
set_target_properties(kiln_stb PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

kiln_library(driver
  PUBLIC kiln_ir kiln_passes kiln_ops kiln_graph kiln_codegen kiln_run
  PRIVATE fmt::fmt json onnx_schema kiln_stb ${KILN_ZIP} ${KILN_EXIF})
target_compile_features(kiln_driver PUBLIC cxx_std_20)
# Tests of the runtime link it without the rest of the compiler.
set_source_files_properties(module_writer.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
