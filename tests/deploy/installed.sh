#!/usr/bin/env bash
# Builds programs against the installed runtime, in each way that it offers.
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"

library=$(find "$prefix" -name libkiln.so.1)
size=$(stat --format=%s "$library")
((size < 300000)) || fail "the shared runtime has $size bytes"
# That one is for the Python package; see runtime/cancel_timer.h.
exported=$(nm --dynamic --defined-only --just-symbols "$library" | grep -vx kiln_internal_ask_when_due | sort)
declared=$(grep -v '^ *//' "$prefix/include/kiln.h" | grep -oP 'kiln_\w+(?=\()' | sort)
[[ $exported == "$declared" ]] || fail "it exports other symbols than kiln.h declares: $exported"

# Two models in one program. A second `emit` keeps the user's files.
kiln emit examples/shapes.onnx -o both
cat >both/main.c <<'PROGRAM'
#include <stdio.h>

#include "shapes_kiln.h"
#include "small_kiln.h"

int main(void) {
  kiln_model *first, *second;
  if (load_shapes(NULL, &first) != KILN_OK || load_small(NULL, &second) != KILN_OK) return 1;
  printf("%zu and %zu outputs\n", kiln_model_output_count(first), kiln_model_output_count(second));
}
PROGRAM
kiln emit "$root/tests/deploy/stored/model.onnx" --name small -o both
cmake -S both -B shared -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON >/dev/null
cmake --build shared >/dev/null
expect '^3 and 1 outputs$' shared/main

# Emitting under a name again replaces that model, in the program too, and no stray module is taken for it.
kiln compile examples/shapes.onnx -o shared/small.kiln
expect "replaces the folder's model 'small'" kiln emit examples/shapes.onnx --outputs boxes,scores --name small -o both
cmake --build shared >/dev/null
expect '^3 and 2 outputs$' shared/main
kiln emit "$root/tests/deploy/stored/model.onnx" --name small -o both
modules=(both/*.kiln)
((${#modules[@]} == 2)) || fail "replaced modules are left: ${modules[*]}"

sed -i 's/kiln::runtime/kiln::runtime_static/' both/CMakeLists.txt
cmake -S both -B static >/dev/null
cmake --build static >/dev/null
expect '^3 and 1 outputs$' static/main
[[ $(ldd static/main) != *libkiln* ]] || fail "the static library was not used"

read -ra flags < <(PKG_CONFIG_PATH=${library%/*}/pkgconfig pkg-config --cflags --libs kiln)
cc -Wall -Wextra -Werror -Iboth both/*.c "${flags[@]}" -o plain
LD_LIBRARY_PATH=${library%/*} expect '^3 and 1 outputs$' ./plain

echo '// Mine.' >both/mine_kiln.h
expect_refusal 'mine_kiln.h exists, and Kiln did not write it' kiln emit examples/shapes.onnx --name mine -o both
cp examples/shapes.onnx 検出.onnx
expect_refusal 'choose one with --name' kiln emit 検出.onnx -o both

# shellcheck source=scripts/completion.bash
source "$prefix/share/bash-completion/completions/kiln"
completions() {
  COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
  _kiln "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}" || true
  echo "${COMPREPLY[*]}"
}
expect '^compile$' completions kiln compi
expect '^merge$' completions kiln log m
expect '^--threads$' completions kiln-run bench model.kiln --th
expect '^rk3566 rk3566-gpu rk3588 rk3588-gpu$' completions kiln compile --target rk35
