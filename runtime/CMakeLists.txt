# Also builds alone, with the older tools that boards have: cmake -S runtime -B build
cmake_minimum_required(VERSION 3.16...3.25)
include(../cmake/Version.cmake)
project(kiln_runtime VERSION ${KILN_VERSION} LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2")
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

include(../cmake/HeaderPackage.cmake)
find_package(Threads REQUIRED)
# Only the headers: GPU drivers are loaded at run time.
kiln_header_package(kiln_opencl CL/cl.h opencl-headers)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/CMakeFiles/")
get_filename_component(root .. ABSOLUTE)
add_library(kiln_runtime STATIC ${sources})
target_include_directories(kiln_runtime PUBLIC $<BUILD_INTERFACE:${root}>)
target_link_libraries(kiln_runtime PUBLIC $<BUILD_INTERFACE:kiln_opencl> ${CMAKE_THREAD_LIBS_INIT} ${CMAKE_DL_LIBS})
target_compile_definitions(kiln_runtime PRIVATE KILN_VERSION="${KILN_VERSION}")
target_compile_options(kiln_runtime PRIVATE -ffunction-sections -fdata-sections)
# Most of the code finds devices, reads modules and words errors, where size matters more than speed.
set(cold_sources ${sources})
list(FILTER cold_sources EXCLUDE REGEX "/(buffers|checksum|control_flow_graph|gpu_session|queue|session|thread_pool)\\.cpp$")
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
set_target_properties(kiln_runtime PROPERTIES
  UNITY_BUILD OFF POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON EXPORT_NAME runtime_static)

add_library(kiln_runtime_shared SHARED $<TARGET_OBJECTS:kiln_runtime>)
target_link_libraries(kiln_runtime_shared PRIVATE ${CMAKE_THREAD_LIBS_INIT} ${CMAKE_DL_LIBS})
# The C++ library's templates ask to be exported whatever the visibility.
target_link_options(kiln_runtime_shared PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/exports.map LINKER:--gc-sections)
# The C API only ever grows, so the soname never changes.
set_target_properties(kiln_runtime_shared PROPERTIES LINKER_LANGUAGE CXX SOVERSION 1)

# This folder cannot go on a user's include path: its error.h would hide the system's.
configure_file(kiln.h include/kiln.h COPYONLY)
configure_file(kiln.hpp include/kiln.hpp COPYONLY)
foreach(library kiln_runtime kiln_runtime_shared)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME kiln)
endforeach()
add_library(kiln::runtime ALIAS kiln_runtime_shared)
add_library(kiln::runtime_static ALIAS kiln_runtime)

include(../cmake/InstallRuntime.cmake)
