# Cross-compiles for AArch64 Linux with Zig's Clang, which brings its own sysroot and links its C++ library statically.
# The programs then need only glibc 2.17, the first for this architecture. Set KILN_ZIG to the `zig` program.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES KILN_ZIG)
set(CMAKE_C_COMPILER ${KILN_ZIG} cc -target aarch64-linux-gnu.2.17)
set(CMAKE_CXX_COMPILER ${KILN_ZIG} c++ -target aarch64-linux-gnu.2.17)
# The build machine's `strip` cannot read these files.
set(CMAKE_EXE_LINKER_FLAGS_INIT -s)
set(CMAKE_SHARED_LINKER_FLAGS_INIT -s)
set(CMAKE_CXX_FLAGS_INIT -g0)
