# shellcheck shell=bash
# Sourced by the tests: installs Kiln under a new prefix, and moves to an empty folder that has only the examples.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix=$scratch/prefix
for component in compiler runtime static; do
  cmake --install "${KILN_BUILD:-$root/build}" --prefix "$prefix" --component "$component" --strip >/dev/null
done
export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH} KILN_CACHE_DIR=
mkdir "$scratch/work"
cd "$scratch/work"
cp -r "$root/examples" .

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Debian 11's qemu is too old to emulate a Raspberry Pi 5.
has_recent_qemu() { [[ $(qemu-aarch64 -cpu help 2>&1) == *cortex-a76* ]]; }

# Runs a command, which must succeed and print something that matches the extended regular expression PATTERN.
expect() {
  local pattern=$1 printed
  shift
  printed=$("$@" 2>&1) || fail "$*"$'\n'"$printed"
  [[ $printed =~ $pattern ]] || fail "$* does not print '$pattern':"$'\n'"$printed"
}

# The same for a command that must fail.
expect_refusal() {
  local pattern=$1 printed
  shift
  ! printed=$("$@" 2>&1) || fail "$* succeeds"
  [[ $printed =~ $pattern ]] || fail "$* does not print '$pattern':"$'\n'"$printed"
}
