# shellcheck shell=bash
# Sourced by the other scripts: finds the project, gets a toolchain and builds.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
tools=${XDG_CACHE_HOME:-$HOME/.cache}/kiln
# shellcheck disable=SC2034 # For the scripts that source this one.
intel_opencl=${KILN_INTEL_OPENCL:-$tools/intel-opencl}

# With paths relative to the root, a clone in another folder finds the same objects in the cache.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1

fail() {
  printf 'error: %s\n  %s\n' "$1" "$2" >&2
  exit 1
}

# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"

build_packages=(
  g++ cmake make ninja-build ccache pkgconf
  llvm-19-dev liblld-19-dev libzstd-dev zlib1g-dev
  libonnx-dev libprotobuf-dev nlohmann-json3-dev libcli11-dev libfmt-dev libstb-dev libzip-dev libexif-dev
  libxgboost-dev libmimalloc-dev opencl-headers libgtest-dev libgmock-dev libopenblas-dev
)
conda_toolchain=$root/build/toolchain

# Whether the system's own packages can build Kiln, and are installed or can be.
system_will_do() {
  command -v apt-get >/dev/null || return 1
  if [[ $(missing_packages "${build_packages[@]}") ]]; then
    can_install_packages || return 1
    update_package_lists
  fi
  apt-get satisfy --simulate 'g++ (>= 4:12)' 'cmake (>= 3.25)' "${build_packages[@]}" &>/dev/null
}

# Prints `system` or `conda`. A build folder keeps the toolchain that it began with.
chosen_toolchain() {
  if [[ ${KILN_TOOLCHAIN:-} ]]; then
    echo "$KILN_TOOLCHAIN"
  elif [[ -f $build/CMakeCache.txt ]]; then
    grep -q '^KILN_PORTABLE:BOOL=ON' "$build/CMakeCache.txt" && echo conda || echo system
  else
    system_will_do && echo system || echo conda
  fi
}

use_conda_toolchain() {
  # Packages that need a later C library would keep the programs from older systems.
  CONDA_OVERRIDE_GLIBC=2.28 conda_environment "$conda_toolchain" "$root/scripts/toolchain.txt"
  # conda-forge has no stb. It is only headers, so the system's package serves any compiler.
  [[ -d /usr/include/stb || -d $conda_toolchain/usr/include/stb ]] || unpack_package libstb-dev "$conda_toolchain"
  export PATH=$conda_toolchain/bin:$PATH CC=$conda_toolchain/bin/gcc CXX=$conda_toolchain/bin/g++
  export CMAKE_PREFIX_PATH=$conda_toolchain:$conda_toolchain/usr
  toolchain_options=(-DKILN_PORTABLE=ON)
}

# Installs the compiler and the libraries that the build needs, and makes later commands use them.
use_toolchain() {
  toolchain_options=(-DKILN_PORTABLE=OFF)
  case $(chosen_toolchain) in
  system) install_packages "${build_packages[@]}" ;;
  conda) use_conda_toolchain ;;
  *) fail "KILN_TOOLCHAIN is '$KILN_TOOLCHAIN'" "set it to system or conda, or unset it" ;;
  esac
}

# Gets a toolchain and configures the build. Arguments go to CMake.
# shellcheck disable=SC2120 # Arguments are optional.
configure() {
  use_toolchain
  local generator=(-G Ninja)
  if [[ -f $build/CMakeCache.txt ]]; then
    [[ $(chosen_toolchain) == "$(KILN_TOOLCHAIN='' chosen_toolchain)" ]] ||
      fail "$build was made with another toolchain than KILN_TOOLCHAIN names" "remove that folder, or unset KILN_TOOLCHAIN"
    # CMake refuses to change the generator of a build folder that the user already made.
    generator=()
  fi
  cmake -S "$root" -B "$build" "${generator[@]}" --log-level=WARNING "${toolchain_options[@]}" "$@" >&2
}

# The same for a second build, with ASan, UBSan and libFuzzer, which later commands then use.
# shellcheck disable=SC2120 # Arguments are optional.
configure_sanitized() {
  install_packages clang-19 libclang-rt-19-dev lld-19
  build=$root/build/sanitized
  KILN_TOOLCHAIN=system CC=clang-19 CXX=clang++-19 configure -DKILN_SANITIZE=ON "$@"
}

# Builds the named targets.
build_targets() {
  cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@" >&2
}
