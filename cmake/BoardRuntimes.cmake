# The runtimes that scripts/build-aarch64 and scripts/build-musl make go with the compiler, each as a prefix under
# lib/kiln. They may be built before or after it, or never.

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}/kiln)
foreach(platform aarch64 aarch64-musl x86_64-musl)
  set(built ${PROJECT_SOURCE_DIR}/build/${platform}/kiln)
  set(place ${CMAKE_INSTALL_LIBDIR}/kiln/${platform})
  file(CREATE_LINK ${built} ${PROJECT_BINARY_DIR}/${place} SYMBOLIC)
  install(CODE "
    if(EXISTS \"${built}\")
      file(INSTALL \"${built}/\" DESTINATION \"\${CMAKE_INSTALL_PREFIX}/${place}\" USE_SOURCE_PERMISSIONS
        PATTERN libkiln.so EXCLUDE PATTERN share EXCLUDE)
    endif()" COMPONENT compiler)
endforeach()

add_dependencies(kiln kiln_runtime_shared)
set_source_files_properties(driver/standalone/runtime_files.cpp TARGET_DIRECTORY kiln_driver PROPERTIES
  COMPILE_DEFINITIONS KILN_LIBRARY_FOLDER="${CMAKE_INSTALL_LIBDIR}")
