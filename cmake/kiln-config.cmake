# Defines kiln::runtime, and kiln::runtime_static where the static library is installed.
include(${CMAKE_CURRENT_LIST_DIR}/kiln-shared.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/kiln-static.cmake OPTIONAL)
