# Cross-compiles for Linux with Zig's Clang, which brings its own sysroot and links its C++ library statically.
# Set KILN_ZIG to the `zig` program, and KILN_ZIG_TARGET to a target such as aarch64-linux-musl.

set(CMAKE_SYSTEM_NAME Linux)
string(REGEX MATCH "^[^-]*" CMAKE_SYSTEM_PROCESSOR ${KILN_ZIG_TARGET})
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES KILN_ZIG KILN_ZIG_TARGET)
# The build machine's `strip` cannot read these files. As part of the command, -s also applies to CMake's first trial
# program, for which Zig would otherwise build a second C++ library.
set(CMAKE_C_COMPILER ${KILN_ZIG} cc -target ${KILN_ZIG_TARGET} -s)
set(CMAKE_CXX_COMPILER ${KILN_ZIG} c++ -target ${KILN_ZIG_TARGET} -s)
set(CMAKE_CXX_FLAGS_INIT -g0)
