kiln_library(runner PUBLIC kiln_runtime CLI11::CLI11 PRIVATE nlohmann_json::nlohmann_json)

add_executable(kiln-run main.cpp)
target_link_libraries(kiln-run PRIVATE kiln_runner)

# kiln-run is to stay under 1 MiB, and most of it is these files' options, JSON and HTML, where speed is of no use.
file(GLOB pages CONFIGURE_DEPENDS report/*.cpp)
if(NOT KILN_SANITIZE)
  set_source_files_properties(main.cpp command_line.cpp devices.cpp bench_result.cpp ${pages} PROPERTIES COMPILE_OPTIONS -Os)
endif()
