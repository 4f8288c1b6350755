# Language, warnings and the helper that turns a folder into a library.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
include(GNUInstallDirs)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_program(KILN_CCACHE ccache)
if(KILN_CCACHE AND NOT CMAKE_CROSSCOMPILING)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${KILN_CCACHE})
endif()

# Folded constants must not depend on whether the build machine contracts multiply-adds.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
if(KILN_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

if(KILN_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only")
  # Generated kernels have no signature in front of them, which is what the check of function types reads.
  set(sanitizers -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=function -fno-sanitize-recover=all)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizers};-D_GLIBCXX_ASSERTIONS>")
  add_link_options("$<$<LINK_LANGUAGE:CXX>:${sanitizers};-fuse-ld=lld>")
endif()

# The sanitized build is the second in a CI run, so it need not show up a missing include, and had better be quick.
function(kiln_precompile_if_sanitized target)
  if(KILN_SANITIZE)
    set(headers algorithm filesystem functional map memory ranges set string unordered_map variant vector ${ARGN})
    list(TRANSFORM headers REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>")
    target_precompile_headers(${target} PRIVATE ${headers})
  endif()
endfunction()

# Installs a program, with its completion.
function(kiln_install_program name component)
  install(TARGETS ${name} COMPONENT ${component})
  install(FILES ${PROJECT_SOURCE_DIR}/scripts/completion.bash RENAME ${name}
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT ${component})
endfunction()

# Makes kiln_NAME from every source file under the current folder, except those named *main.cpp.
function(kiln_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "main\\.cpp$")
  add_library(kiln_${name} STATIC ${sources})
  target_include_directories(kiln_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(kiln_${name} ${ARGN})
  kiln_precompile_if_sanitized(kiln_${name})
endfunction()
