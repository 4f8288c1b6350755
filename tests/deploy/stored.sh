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

kiln log merge log.1.jsonl | cmp - log.1.jsonl
options=(--target x86-64-v2 --threads 1 --log log.1.jsonl)
kiln verify model.onnx "${options[@]}" "${answers[@]}"
# A record goes stale when its schedule changes, but its kernel must still be found.
notes=$(kiln compile model.onnx "${options[@]}" -o tuned.kiln 2>&1)
[[ $notes == *"kernels are tuned"* && $notes != *"not tuned: "* ]] || fail "the log's kernels are not found: $notes"
