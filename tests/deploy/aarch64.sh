#!/usr/bin/env bash
# Runs modules for Arm boards under qemu, which shows that the answers are right and nothing about speed.
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"

kiln_run=$root/build/aarch64/kiln/bin/kiln-run
libraries=/usr/aarch64-linux-gnu
if [[ ! -x $kiln_run || ! -e $libraries/lib/libc.so.6 ]] || ! has_recent_qemu; then
  echo "Run scripts/build-aarch64, and install the packages qemu-user (7.1 or later) and libc6-arm64-cross." >&2
  exit 77
fi
worker_on() { echo "qemu-aarch64 -cpu $1 -L $libraries '$kiln_run' worker"; }
stored=$root/tests/deploy/stored

newest_glibc=$(readelf --version-info "$kiln_run" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -1)
[[ $newest_glibc == 2.17 ]] || fail "kiln-run needs glibc $newest_glibc"
[[ $(readelf --dynamic "$kiln_run") != *c++* ]] || fail "kiln-run needs the board's C++ library"

for board in rpi4:cortex-a72 rk3588:cortex-a76; do
  kiln verify examples/shapes.onnx --input examples/shapes.png --target "${board%:*}" --runner "$(worker_on "${board#*:}")"
done
kiln verify "$stored/aarch64.1.kiln" --input "$stored/input.npy" --expect "$stored/output.npy" \
  --runner "$(worker_on cortex-a53)"

echo '{"cpu": "aarch64", "features": ["dotprod", "fullfp16", "i8mm", "bf16"]}' >newer.json
bytes=op:gemm,n=32,dtype=i8
kiln verify $bytes --target newer.json --runner "$(worker_on max)"
expect_refusal 'lacks: i8mm' kiln verify $bytes --target newer.json --runner "$(worker_on cortex-a76)"
expect_refusal 'lacks: dotprod' kiln verify $bytes --target rpi5 --runner "$(worker_on cortex-a53)"
kiln verify "$stored/model.onnx" --target newer.json --runner "$(worker_on cortex-a53)"

# A project for a board brings that board's library. The compiler is the one that built the library.
kiln emit examples/shapes.onnx --target rpi4 -o project
unset CMAKE_PREFIX_PATH
expect_refusal 'runtime is for aarch64' cmake -S project -B wrong
cmake -S project -B project/build --toolchain "$root/cmake/aarch64-zig.cmake" \
  -DKILN_ZIG="$(sed -n 's/^KILN_ZIG:[A-Z]*=//p' "$root/build/aarch64/CMakeCache.txt")" >/dev/null
cmake --build project/build >/dev/null
expect 'output 2: ' qemu-aarch64 -L "$libraries" project/build/main

# The Debian package works with nothing but its own files.
cpack --config "$root/build/aarch64/CPackConfig.cmake" -B packages >/dev/null
expect 'Package: kiln-runtime.*Architecture: arm64' dpkg-deb --field packages/*.deb Package Architecture
dpkg-deb --extract packages/*.deb unpacked
cmp unpacked/usr/lib/libkiln.so.1 project/kiln-runtime/lib/libkiln.so.1
kiln verify "$stored/model.onnx" --target rpi4 --runner "qemu-aarch64 -L $libraries unpacked/usr/bin/kiln-run worker"

expect_refusal AArch64 kiln-run bench "$stored/aarch64.1.kiln"
expect_refusal x86-64 qemu-aarch64 -L "$libraries" "$kiln_run" bench "$stored/x86-64-v2.1.kiln"

kiln tune "$stored/model.onnx" --target rpi4 --runner "$(worker_on cortex-a72)" --log arm.jsonl --budget 10s
expect '"kind":"verdict"' cat arm.jsonl
expect '[1-5] of 5 kernels were searched' kiln compile "$stored/model.onnx" --target rpi4 --log arm.jsonl -o tuned.kiln
kiln verify "$stored/model.onnx" --target rpi4 --runner "$(worker_on cortex-a72)" --log arm.jsonl
