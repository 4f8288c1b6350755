#!/usr/bin/env bash
# Builds programs against the installed runtime, in each way that it offers.
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"

library=$(find "$prefix" -maxdepth 3 -name libkiln.so.1)
size=$(stat --format=%s "$library")
limit=300000
# A portable build has the C++ library inside it.
[[ $(readelf --dynamic "$library") == *libstdc++* ]] || limit=600000
((size < limit)) || fail "the shared runtime has $size bytes"
# That one is for the Python package; see runtime/cancel_timer.h.
exported=$(nm --dynamic --defined-only --just-symbols "$library" | grep -vx kiln_internal_ask_when_due | sort)
declared=$(grep -v '^ *//' "$prefix/include/kiln.h" | grep -oP 'kiln_\w+(?=\()' | sort)
[[ $exported == "$declared" ]] || fail "it exports other symbols than kiln.h declares: $exported"

# A wheel cannot hold links.
find "$prefix" -type l -delete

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

read -ra flags < <(PKG_CONFIG_PATH=${library%/*}/pkgconfig pkgconf --cflags --libs kiln)
cc -Wall -Wextra -Werror -Iboth both/*.c "${flags[@]}" -o plain
LD_LIBRARY_PATH=${library%/*} expect '^3 and 1 outputs$' ./plain

read -ra flags < <(PKG_CONFIG_PATH=${library%/*}/pkgconfig pkgconf --cflags --libs kiln-static)
cc -Iboth both/*.c "${flags[@]}" -o plain
expect '^3 and 1 outputs$' ./plain

# A static program has no dynamic linker, so the runtime loads the code itself. The linker warns of `dlopen`.
kiln emit examples/shapes.onnx -o whole
cc -static -Iwhole whole/*.c "${flags[@]}" -o whole/main 2>whole/warnings || fail "$(<whole/warnings)"
expect 'output 2: ' whole/main

# The folder has its own runtime, and moves with it.
kiln emit examples/shapes.onnx -o alone
PATH=${PATH#"$prefix/bin:"} CMAKE_PREFIX_PATH='' cmake -S alone -B alone/build >/dev/null
cmake --build alone/build >/dev/null
mv alone moved
expect 'moved/.*kiln-runtime/lib.*/libkiln.so.1' ldd moved/build/main
expect 'output 2: ' moved/build/main
expect_refusal "lacks the compiler's library" cmake -S examples/blur -B blur

mkdir -p taken/kiln-runtime
echo Mine. >taken/kiln-runtime/notes
expect_refusal 'kiln-runtime exists, and Kiln did not write it' kiln emit examples/shapes.onnx -o taken
[[ $(find taken -type f) == taken/kiln-runtime/notes ]] || fail "a refused emit wrote files"
expect_refusal 'no effect on a problem' kiln emit op:dot,n=4 -o taken --musl
rm -rf "${library%/*}/kiln/aarch64"
expect 'no runtime for aarch64.*scripts/build-aarch64' kiln emit examples/shapes.onnx --target rpi4 -o lacking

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
expect '^install-runtime$' completions kiln insta
expect '^merge$' completions kiln log m
expect '^--threads$' completions kiln-run bench model.kiln --th
expect '^rk3566 rk3566-gpu rk3588 rk3588-gpu$' completions kiln compile --target rk35
