# The component `python` is the whole of a wheel. The package's folder is an install prefix, with no symbolic links.
set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY kiln DESTINATION . ${in_wheel} PATTERN __pycache__ EXCLUDE)
install(TARGETS kiln_runtime_shared LIBRARY DESTINATION kiln/lib ${in_wheel} NAMELINK_SKIP)
install(FILES ../runtime/kiln.h DESTINATION kiln/include ${in_wheel})
install(TARGETS kiln-run DESTINATION kiln/bin ${in_wheel})
if(KILN_BUILD_COMPILER)
  install(TARGETS kiln DESTINATION kiln/bin ${in_wheel})
endif()
