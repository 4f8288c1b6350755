cmake_minimum_required(VERSION 3.25)
project(kiln VERSION 0.1.0 LANGUAGES C CXX)

option(KILN_BUILD_TESTS "Build the test suite" ON)
option(KILN_REQUIRE_STAND_INS "Fail, rather than skip, tests whose stand-in for a GPU is missing" OFF)
option(KILN_SANITIZE "Build with ASan, UBSan and the fuzzers, which needs Clang" OFF)
option(KILN_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)

include(cmake/Setup.cmake)
include(cmake/Dependencies.cmake)

foreach(folder ir passes ops graph codegen runtime runner autotune driver bench)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
