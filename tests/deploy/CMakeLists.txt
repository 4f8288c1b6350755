# These use Kiln as its users do: installed, and through the C API.
if(KILN_SANITIZE)
  return()
endif()

add_subdirectory(${PROJECT_SOURCE_DIR}/examples/detect example)
set_target_properties(detect PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_subdirectory(${PROJECT_SOURCE_DIR}/examples/camera camera_example)
set_target_properties(camera PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_subdirectory(${PROJECT_SOURCE_DIR}/examples/blur blur EXCLUDE_FROM_ALL)  # For the linter. Its test builds it.
kiln_test_on_device(blur pocl ${CMAKE_CURRENT_SOURCE_DIR}/blur.sh)

foreach(name aarch64 documented install_runtime installed musl problem_commands stored)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT KILN_BUILD=${PROJECT_BINARY_DIR})
endforeach()
if(NOT KILN_REQUIRE_TOOLS)
  set_tests_properties(aarch64 install_runtime musl PROPERTIES SKIP_RETURN_CODE 77)
endif()

add_subdirectory(standalone)

set(detector ${CMAKE_CURRENT_BINARY_DIR}/shapes.kiln)
add_custom_command(OUTPUT ${detector} DEPENDS kiln ${PROJECT_SOURCE_DIR}/examples/shapes.onnx
  COMMAND kiln compile ${PROJECT_SOURCE_DIR}/examples/shapes.onnx --threads 3 -o ${detector})
add_custom_target(compiled_detector DEPENDS ${detector})
add_compile_definitions(DETECTOR="${detector}" SMALL_MODULE="${CMAKE_CURRENT_SOURCE_DIR}/stored/x86-64-v2.1.kiln")

add_subdirectory(wrapper)

kiln_test(endurance kiln::runtime)
add_dependencies(test_endurance compiled_detector)

# ThreadSanitizer has to see the runtime's own code too.
get_target_property(runtime_sources kiln_runtime SOURCES)
kiln_test_executable(races kiln_opencl ${CMAKE_DL_LIBS} -fsanitize=thread)
target_sources(test_races PRIVATE ${runtime_sources})
target_include_directories(test_races PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/runtime/include)
target_compile_definitions(test_races PRIVATE KILN_VERSION="${KILN_VERSION}")
target_compile_options(test_races PRIVATE -fsanitize=thread)
add_dependencies(test_races compiled_detector)
# The linter would otherwise take the runtime for C++20.
set_target_properties(test_races PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
# GCC 12's sanitizer cannot cope with the address randomisation of newer kernels.
add_test(NAME races COMMAND setarch --addr-no-randomize $<TARGET_FILE:test_races> --gtest_filter=*EightThreads*)
