# Packages that several folders share. A package that one folder uses is found in that folder.

include(${CMAKE_CURRENT_LIST_DIR}/HeaderPackage.cmake)

find_package(Threads REQUIRED)
kiln_header_package(json nlohmann/json.hpp nlohmann-json3-dev)
kiln_header_package(cli11 CLI/App.hpp libcli11-dev)
if(NOT KILN_BUILD_COMPILER)
  return()
endif()

find_package(fmt REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/LLVM.cmake)
# Later versions need Abseil, which only their own CMake files link. Debian's version has no such files.
block()
  set(CMAKE_FIND_PACKAGE_PREFER_CONFIG ON)
  find_package(Protobuf REQUIRED)
endblock()

# Only the generated schema: the package's checker and shape inference stop at opset 17.
find_library(KILN_ONNX_PROTO onnx_proto REQUIRED)
add_library(onnx_schema INTERFACE)
target_link_libraries(onnx_schema INTERFACE ${KILN_ONNX_PROTO} protobuf::libprotobuf)
target_compile_definitions(onnx_schema INTERFACE ONNX_ML=1 ONNX_NAMESPACE=onnx)
