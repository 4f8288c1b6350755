# The component `python` is the whole of a wheel. The package's folder is an install prefix, with no symbolic links.
if(NOT CMAKE_INSTALL_LIBDIR STREQUAL "lib")
  message(FATAL_ERROR "The Python package looks for its library in lib. Add -DCMAKE_INSTALL_LIBDIR=lib.")
endif()

set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY kiln DESTINATION . ${in_wheel} PATTERN __pycache__ EXCLUDE)
foreach(component compiler runtime)
  install(CODE "
    execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${CMAKE_COMMAND}\" -DCOMPONENT=${component}
      \"-DCMAKE_INSTALL_PREFIX=\${CMAKE_INSTALL_PREFIX}/kiln\" -DCMAKE_INSTALL_DO_STRIP=\${CMAKE_INSTALL_DO_STRIP}
      -P \"${PROJECT_BINARY_DIR}/cmake_install.cmake\")" ${in_wheel})
endforeach()
install(CODE [[file(REMOVE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/kiln/lib/libkiln.so")]] ${in_wheel})
