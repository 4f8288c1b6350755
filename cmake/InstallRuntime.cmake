# The runtime's libraries and headers, and the files by which CMake and pkg-config find them under any prefix.
# A wheel holds no symbolic links, so none of those files names libkiln.so.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
# For a project that has enabled only C.
target_link_libraries(kiln_runtime INTERFACE $<INSTALL_INTERFACE:stdc++> $<INSTALL_INTERFACE:m>)

install(TARGETS kiln_runtime_shared DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
install(TARGETS kiln_runtime EXPORT kiln-static COMPONENT static
  DESTINATION ${CMAKE_INSTALL_LIBDIR} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT kiln-static NAMESPACE kiln:: DESTINATION ${package_folder} COMPONENT static)
install(FILES kiln.h kiln.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT runtime)

# The build folder is laid out as a prefix too, because `kiln` copies these files from beside itself.
set(build_prefix ${PROJECT_BINARY_DIR})
if(kiln_BINARY_DIR)
  set(build_prefix ${kiln_BINARY_DIR})
  file(MAKE_DIRECTORY ${build_prefix}/${CMAKE_INSTALL_LIBDIR})
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/libkiln.so.1 ${build_prefix}/${CMAKE_INSTALL_LIBDIR}/libkiln.so.1 SYMBOLIC)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/include ${build_prefix}/include SYMBOLIC)
endif()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__aarch64__ "" KILN_IS_AARCH64)
set(architecture x86_64)
if(KILN_IS_AARCH64)
  set(architecture aarch64)
endif()
file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

set(config ${build_prefix}/${package_folder}/kiln-config)
configure_file(${CMAKE_CURRENT_LIST_DIR}/kiln-config.cmake.in ${config}.cmake @ONLY)
write_basic_package_version_file(${config}-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${config}.cmake ${config}-version.cmake DESTINATION ${package_folder} COMPONENT runtime)

function(kiln_install_pkgconfig name component libraries)
  set(file ${build_prefix}/${CMAKE_INSTALL_LIBDIR}/pkgconfig/${name}.pc)
  configure_file(${PROJECT_SOURCE_DIR}/../cmake/kiln.pc.in ${file} @ONLY)
  install(FILES ${file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT ${component})
endfunction()
kiln_install_pkgconfig(kiln runtime -l:libkiln.so.1)
kiln_install_pkgconfig(kiln-static static "-l:libkiln.a -lstdc++ -lm -ldl -pthread")
