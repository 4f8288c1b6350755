cmake_minimum_required(VERSION 3.25)
include(cmake/Version.cmake)
project(kiln VERSION ${KILN_VERSION} LANGUAGES C CXX)

option(KILN_BUILD_COMPILER "Build the compiler, and not only the runtime and kiln-run" ON)
option(KILN_BUILD_PYTHON "Add the Python package, as the install component `python`, and its tests" OFF)
option(KILN_BUILD_TESTS "Build the test suite" ON)
option(KILN_PORTABLE "Link LLVM, and the runtime's C++ library, statically: for the toolchain from conda-forge" OFF)
option(KILN_REQUIRE_TOOLS "Fail, rather than skip, tests that lack an emulator or another tool" OFF)
option(KILN_SANITIZE "Build with ASan, UBSan and the fuzzers, which needs Clang" OFF)
option(KILN_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)

set(CMAKE_FIND_PACKAGE_TARGETS_GLOBAL ON)  # cmake/InstallCompiler.cmake reads those of every folder.
include(cmake/Setup.cmake)
include(cmake/Dependencies.cmake)

# These are all that a board needs.
foreach(folder runtime support driver/run autotune/worker tools/common tools/kiln-run)
  add_subdirectory(${folder})
endforeach()
if(KILN_PORTABLE)
  foreach(target kiln_runtime_shared kiln-run)
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc)
  endforeach()
endif()

if(KILN_BUILD_COMPILER)
  foreach(folder ir passes ops graph codegen driver autotune quantize tools/kiln bench)
    add_subdirectory(${folder})
  endforeach()
  include(cmake/BoardRuntimes.cmake)
  include(cmake/InstallCompiler.cmake)
  if(KILN_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
  endif()
endif()

if(KILN_BUILD_PYTHON)
  add_subdirectory(python_stub)
endif()

include(cmake/Packages.cmake)
