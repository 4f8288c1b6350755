# The runtime's libraries and header, and the files by which CMake and pkg-config find them under any prefix.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
# For a project that has enabled only C.
target_link_libraries(kiln_runtime INTERFACE $<INSTALL_INTERFACE:stdc++> $<INSTALL_INTERFACE:m>)

install(TARGETS kiln_runtime_shared EXPORT kiln-shared COMPONENT runtime
  DESTINATION ${CMAKE_INSTALL_LIBDIR} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT kiln-shared NAMESPACE kiln:: DESTINATION ${package_folder} COMPONENT runtime)
install(TARGETS kiln_runtime EXPORT kiln-static COMPONENT static
  DESTINATION ${CMAKE_INSTALL_LIBDIR} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT kiln-static NAMESPACE kiln:: DESTINATION ${package_folder} COMPONENT static)
install(FILES kiln.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT runtime)

write_basic_package_version_file(kiln-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/kiln-config.cmake ${PROJECT_BINARY_DIR}/kiln-config-version.cmake
  DESTINATION ${package_folder} COMPONENT runtime)

file(RELATIVE_PATH headers_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/kiln.pc.in kiln.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kiln.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT runtime)
