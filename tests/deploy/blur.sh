#!/usr/bin/env bash
# The example of docs/kernels.md, built against the installed compiler. It needs an OpenCL device.
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"

cmake --install "$KILN_BUILD" --prefix "$prefix" --component development >/dev/null
! grep -rF -e "$root/driver" -e "$KILN_BUILD/driver" "$prefix"/lib*/cmake || fail "the package needs Kiln's own folders"
cmake -S examples/blur -B blur >/dev/null
cmake --build blur >/dev/null
expect '1 of 1 kernels were searched.*1 of 1 kernels were searched' blur/blur out 8
cd out
expect 'void blur\(const float\* image, float\* result, void\* workspace\)' cat host/blur.h
expect 'BLUR_OUTPUT_RESULT.*blur_launches' cat opencl/blur_opencl.h
expect 'kernel void' cat opencl/blur.cl
