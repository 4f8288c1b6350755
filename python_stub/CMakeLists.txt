find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS native.cpp)
target_link_libraries(_native PRIVATE kiln_runtime)
target_compile_options(nanobind-static PRIVATE -w)

# The component `python` is the whole of a wheel.
install(DIRECTORY kiln DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
install(TARGETS _native DESTINATION kiln COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS kiln kiln-run DESTINATION kiln/bin COMPONENT python EXCLUDE_FROM_ALL)
