add_executable(search-benchmark search/main.cpp search/collect.cpp search/replay.cpp)
target_link_libraries(search-benchmark PRIVATE kiln_driver fmt::fmt)
