# shellcheck shell=bash
# Sourced by the scripts that cross-compile the runtime with Zig.
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

# The part of `use_toolchain` that the runtime needs: Zig is the compiler, and LLVM is not used.
use_runtime_toolchain() {
  case $(chosen_toolchain) in
  system) install_packages cmake ninja-build binutils libcli11-dev nlohmann-json3-dev opencl-headers ;;
  conda)
    conda_environment "$tools/zig-toolchain" "$root/scripts/zig-toolchain.txt"
    export PATH=$tools/zig-toolchain/bin:$PATH CMAKE_PREFIX_PATH=$tools/zig-toolchain
    ;;
  *) fail "KILN_TOOLCHAIN is '$KILN_TOOLCHAIN'" "set it to system or conda, or unset it" ;;
  esac
}

# Builds kiln-run and the shared runtime, and installs them in build/PLATFORM/kiln. Further arguments go to CMake.
build_runtime_for() {
  use_runtime_toolchain
  build=$root/build/$1
  shift
  local zig zig_home=$tools/zig
  python_environment "$zig_home" "$root/scripts/zig-requirements.txt"
  zig=$("$zig_home/bin/python" -c 'import ziglang; print(ziglang.__path__[0])')/zig

  # These would be for the build machine's compiler.
  unset CFLAGS CXXFLAGS LDFLAGS
  cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING -DKILN_BUILD_COMPILER=OFF \
    -DCMAKE_INSTALL_LIBDIR=lib -DKILN_ZIG="$zig" "$@" >&2
  build_targets kiln-run kiln_runtime_shared
  # The static library stays out, because it would need Zig's C++ library.
  cmake --install "$build" --prefix "$build/kiln" --component runtime >/dev/null
  echo "Built $build/kiln, which \`kiln install-runtime\` and \`kiln emit\` copy from."
}
