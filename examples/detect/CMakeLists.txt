cmake_minimum_required(VERSION 3.16)
project(detect CXX)

if(NOT TARGET kiln::runtime)
  find_package(kiln REQUIRED)
endif()
find_path(STB_HEADERS stb/stb_image.h PATHS /usr/include CMAKE_FIND_ROOT_PATH_BOTH)  # To read pictures.
if(NOT STB_HEADERS)
  message(FATAL_ERROR "stb/stb_image.h is missing. Install libstb-dev, or set STB_HEADERS to the folder that has stb/.")
endif()
# Only that folder, because the rest of /usr/include would not suit a compiler with a sysroot of its own.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/headers)
file(CREATE_LINK ${STB_HEADERS}/stb ${CMAKE_CURRENT_BINARY_DIR}/headers/stb SYMBOLIC)

add_executable(detect detect.cpp)
target_compile_features(detect PRIVATE cxx_std_17)
target_include_directories(detect SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/headers)
target_link_libraries(detect PRIVATE kiln::runtime)
