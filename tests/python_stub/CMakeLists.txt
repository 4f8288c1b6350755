if(NOT KILN_BUILD_PYTHON)
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/site)
add_test(NAME python_installs
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --component python --prefix ${package})
set_tests_properties(python_installs PROPERTIES FIXTURES_SETUP python_package)

find_package(Python REQUIRED COMPONENTS Interpreter)
add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest --quiet -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(python PROPERTIES FIXTURES_REQUIRED python_package ENVIRONMENT PYTHONPATH=${package})
