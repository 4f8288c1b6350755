# `cpack` runs this to find the packages that `kiln` needs. Its own search would fail on the boards' runtimes.

set(folder ${CPACK_KILN_BUILD}/shlibdeps)
file(WRITE ${folder}/debian/control "")
execute_process(COMMAND dpkg-shlibdeps --ignore-missing-info -O ${CPACK_KILN_BUILD}/bin/kiln WORKING_DIRECTORY ${folder}
  OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "shlibs:Depends=" "" CPACK_DEBIAN_COMPILER_PACKAGE_DEPENDS "${found}")
set(CPACK_DEBIAN_COMPILER_PACKAGE_SHLIBDEPS OFF)
