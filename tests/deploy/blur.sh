#!/usr/bin/env bash
# The example of docs/kernels.md. It needs an OpenCL device.
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"

expect '1 of 1 kernels are tuned.*1 of 1 kernels are tuned' "$KILN_BUILD/bin/blur" out 8
cd out
expect 'void blur\(const float\* image, float\* result, void\* workspace\)' cat host/blur.h
expect 'BLUR_OUTPUT_RESULT.*blur_launches' cat opencl/blur_opencl.h
expect 'kernel void' cat opencl/blur.cl
