add_executable(search-benchmark search/main.cpp search/collect.cpp search/replay.cpp)
target_link_libraries(search-benchmark PRIVATE kiln_autotune kiln_tools fmt::fmt)

add_executable(balance-benchmark balance/main.cpp balance/watched_arena.cpp)
target_link_libraries(balance-benchmark PRIVATE kiln_driver kiln_tools fmt::fmt)

# The estimator compiles its own copy. This target puts the plugin before the compiler's warnings and the linter.
add_library(arm_plugin MODULE arm/plugin.c)

# Only a peer: nothing of Kiln links it.
if(KILN_BUILD_TESTS)
  find_library(KILN_OPENBLAS openblas REQUIRED)
  add_library(openblas_peer STATIC blas/openblas.cpp)
  target_link_libraries(openblas_peer PUBLIC kiln_driver PRIVATE ${KILN_OPENBLAS})
  add_executable(blas-benchmark blas/main.cpp)
  target_link_libraries(blas-benchmark PRIVATE openblas_peer fmt::fmt)
endif()
