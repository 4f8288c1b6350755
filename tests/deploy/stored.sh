#!/usr/bin/env bash
# What users stored with a release must go on working, so the files in stored/ never change. A new version of a format
# adds a file. output.npy is ONNX Runtime's answer.
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"
cp "$root"/tests/deploy/stored/* .
answers=(--input input.npy --expect output.npy)

kiln verify x86-64-v2.1.kiln "${answers[@]}"
expect 'Conv' kiln inspect aarch64.1.kiln
expect 'sm_87|cuda' kiln inspect model.onnx --target target.1.json

for log in log.*.jsonl; do
  kiln log merge "$log" | cmp - "$log"
  options=(--target x86-64-v2 --threads 1 --log "$log" --require-tuned)
  kiln verify model.onnx "${options[@]}" "${answers[@]}"
  notes=$(kiln compile model.onnx "${options[@]}" -o tuned.kiln 2>&1)
  [[ $notes == *"5 of 5 kernels were searched"* && $notes != *stale* && $notes != *"not timed in the whole"* ]] ||
    fail "$log does not apply in full: $notes"
done

# In this log of version 1, different kernels have one description. Each must get the schedule that the release gave it.
options=(--threads 1 --log same-descriptions.1.jsonl --require-tuned)
expect 'column_block=4 .*pack_right=0 .*rows=6' kiln inspect op:gemm,n=64 --target x86-64-v2 "${options[@]}"
expect 'column_block=4 .*pack_right=1 .*rows=6' kiln inspect op:gemm,n=64,transb=t --target x86-64-v2 "${options[@]}"
expect 'column_block=8 .*pack_right=0 .*rows=5' kiln inspect op:gemm,n=64,dtype=f64 --target x86-64-v2 "${options[@]}"
expect 'winograd: tuned.*direct: tuned.*winograd: tuned' kiln inspect shapes.onnx --target x86-64-v4 "${options[@]}"
