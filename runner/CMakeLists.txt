kiln_library(runner PUBLIC kiln_runtime cli11 PRIVATE json)

add_executable(kiln-run main.cpp)
target_link_libraries(kiln-run PRIVATE kiln_runner)
kiln_install_program(kiln-run runtime)

# kiln-run is to stay under 1 MiB, and most of it is these files' options, JSON and HTML, where speed is of no use.
file(GLOB pages CONFIGURE_DEPENDS report/*.cpp)
if(NOT KILN_SANITIZE)
  set_source_files_properties(main.cpp command_line.cpp devices.cpp bench_result.cpp ${pages} PROPERTIES COMPILE_OPTIONS -Os)
endif()
