#!/usr/bin/env bash
# The static kiln-run under qemu. It has no dynamic linker, so it loads a module's code itself.
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"

kiln_run=$root/build/aarch64-musl/kiln/bin/kiln-run
if [[ ! -x $kiln_run ]] || ! has_recent_qemu; then
  echo "Run scripts/build-musl, and install the package qemu-user (7.1 or later)." >&2
  exit 77
fi
runner=(--runner "qemu-aarch64 -cpu cortex-a76 '$kiln_run' worker")
stored=$root/tests/deploy/stored

[[ $(readelf --program-headers "$kiln_run") != *INTERP* ]] || fail "kiln-run needs a dynamic linker"
kiln verify examples/shapes.onnx --input examples/shapes.png --target rpi5 "${runner[@]}"
kiln verify "$stored/aarch64.1.kiln" --input "$stored/input.npy" --expect "$stored/output.npy" "${runner[@]}"
for problem in gemm,n=32,dtype=i8 gemm,n=32,dtype=f64 argsort,n=5000 nms,boxes=90; do
  kiln verify op:$problem --target rpi5 "${runner[@]}"
done
kiln tune op:gemm,n=24 --target rpi5 "${runner[@]}" --log musl.jsonl --budget 3s
expect '"kind":"verdict"' cat musl.jsonl

expect 'statically linked program cannot load' qemu-aarch64 "$kiln_run" devices

kiln emit "$stored/model.onnx" --target rpi5 --musl -o project
needed=$(readelf --dynamic project/kiln-runtime/lib/libkiln.so.1 | grep -oP 'NEEDED.*\[\K[^]]*')
[[ $needed == libc.so ]] || fail "the library for musl needs $needed"
