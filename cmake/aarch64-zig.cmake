# For AArch64 boards with glibc 2.17, the first for this architecture, or later. Set KILN_ZIG to the `zig` program.

set(KILN_ZIG_TARGET aarch64-linux-gnu.2.17)
include(${CMAKE_CURRENT_LIST_DIR}/zig.cmake)
