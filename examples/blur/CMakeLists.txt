cmake_minimum_required(VERSION 3.16)
project(blur CXX)

if(NOT TARGET kiln::ir)
  find_package(kiln REQUIRED COMPONENTS compiler)
endif()

add_executable(blur blur.cpp)
target_link_libraries(blur PRIVATE kiln::ir)
