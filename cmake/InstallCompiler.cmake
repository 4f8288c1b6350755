# The compiler as a library: kiln::ir, with the headers that driver/kiln_ir.h includes.
#
# Its package names the very files that this build links. Finding LLVM and the rest again could give other versions, and
# would burden every project that wants only the runtime.

set(compiler_folder ${CMAKE_INSTALL_LIBDIR}/kiln/compiler)

# Everything that the library links, directly or not.
set(pending kiln_autotune)
set(visited "")
set(own_libraries "")
set(link_items "")
set(link_options "")
while(NOT pending STREQUAL "")
  list(POP_FRONT pending item)
  string(REGEX REPLACE "^\\$<(LINK_ONLY|BUILD_INTERFACE):(.*)>$" "\\2" item "${item}")
  if(item IN_LIST visited OR item MATCHES "^(\\$<INSTALL_INTERFACE:|::@|$)")
    continue()
  endif()
  list(APPEND visited "${item}")
  if(NOT TARGET "${item}")
    list(APPEND link_items "${item}")
    continue()
  endif()

  get_property(needs TARGET ${item} PROPERTY INTERFACE_LINK_LIBRARIES)
  list(APPEND pending ${needs})
  get_property(options TARGET ${item} PROPERTY INTERFACE_LINK_OPTIONS)
  list(APPEND link_options ${options})
  get_target_property(type ${item} TYPE)
  get_target_property(is_imported ${item} IMPORTED)
  if(type STREQUAL "INTERFACE_LIBRARY")
    continue()
  elseif(is_imported)
    list(APPEND link_items $<TARGET_FILE:${item}>)
  else()
    list(APPEND own_libraries $<TARGET_FILE:${item}>)
    list(APPEND link_items "\${kiln_library_folder}/kiln/compiler/$<TARGET_FILE_NAME:${item}>")
  endif()
endwhile()
list(JOIN link_items "\"\n  \"" link_lines)

file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/kiln-ir.cmake CONTENT "\
# Defines kiln::ir. Kiln was built by ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}.
add_library(kiln::ir INTERFACE IMPORTED)
set_target_properties(kiln::ir PROPERTIES
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_LINK_OPTIONS \"${link_options}\"
  INTERFACE_INCLUDE_DIRECTORIES \"\${kiln_header_folder}/kiln\")
# A group needs no order.
set_property(TARGET kiln::ir PROPERTY INTERFACE_LINK_LIBRARIES -Wl,--start-group
  \"${link_lines}\"
  -Wl,--end-group)
" TARGET kiln)

install(FILES ${own_libraries} DESTINATION ${compiler_folder} COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/kiln-ir.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/kiln COMPONENT development)

set(pending driver/kiln_ir.h)
set(headers "")
while(pending)
  list(POP_FRONT pending header)
  if(header IN_LIST headers)
    continue()
  endif()
  list(APPEND headers ${header})
  get_filename_component(folder ${header} DIRECTORY)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kiln/${folder} COMPONENT development)
  file(STRINGS ${header} includes REGEX "^#include \"")
  list(TRANSFORM includes REPLACE "^#include \"([^\"]*)\".*" "\\1")
  list(APPEND pending ${includes})
endwhile()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
