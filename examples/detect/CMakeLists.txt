cmake_minimum_required(VERSION 3.16)
project(detect CXX)

if(NOT TARGET kiln::runtime)
  find_package(kiln REQUIRED)
endif()
find_library(STB stb REQUIRED)  # From libstb-dev, to read pictures.

add_executable(detect detect.cpp)
target_compile_features(detect PRIVATE cxx_std_17)
target_link_libraries(detect PRIVATE kiln::runtime ${STB})
