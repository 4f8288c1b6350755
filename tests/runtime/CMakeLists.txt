# Handwritten kernels stand in for the compiler, so these tests need no LLVM.
add_library(fixture_kernels MODULE fixture/kernels.c)

add_library(fixture_module STATIC fixture/module.cpp fixture/opencl_module.cpp fixture/opencl_spy.cpp
  ${PROJECT_SOURCE_DIR}/driver/module_writer.cpp)
target_link_libraries(fixture_module PUBLIC kiln_run)
target_compile_definitions(fixture_module PRIVATE FIXTURE_KERNELS="$<TARGET_FILE:fixture_kernels>")
add_dependencies(fixture_module fixture_kernels)

kiln_test(runtime fixture_module)

# Like the compiler's code, these have no start-up files.
add_library(bare_kernels MODULE fixture/kernels.c)
target_compile_options(bare_kernels PRIVATE -fno-stack-protector)
target_link_options(bare_kernels PRIVATE -nostdlib)
# Recent GNU linkers add this table even when nothing uses it, which the compiler's linker does not.
add_custom_command(TARGET bare_kernels POST_BUILD
  COMMAND ${CMAKE_OBJCOPY} --remove-section=.got.plt $<TARGET_FILE:bare_kernels> VERBATIM)
target_compile_definitions(test_runtime PRIVATE
  BARE_KERNELS="$<TARGET_FILE:bare_kernels>" HOSTED_KERNELS="$<TARGET_FILE:fixture_kernels>")
add_dependencies(test_runtime bare_kernels)
