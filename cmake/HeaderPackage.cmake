include_guard()

# Makes the target NAME for a header-only library whose folder holds HEADER. Such headers suit any architecture, so a
# compiler with its own sysroot may take the build machine's, through a link that keeps the rest of /usr/include out.
function(kiln_header_package name header package)
  find_path(${name}_headers ${header} PATHS /usr/include /usr/local/include CMAKE_FIND_ROOT_PATH_BOTH)
  if(NOT ${name}_headers)
    message(FATAL_ERROR "${header} is missing. Install the package ${package}, or set ${name}_headers to its folder.")
  endif()
  set(folder ${${name}_headers})
  if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    get_filename_component(top ${header} DIRECTORY)
    set(folder ${CMAKE_CURRENT_BINARY_DIR}/headers/${name})
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK ${${name}_headers}/${top} ${folder}/${top} SYMBOLIC)
  endif()
  add_library(${name} INTERFACE)
  target_include_directories(${name} SYSTEM INTERFACE ${folder})
endfunction()
