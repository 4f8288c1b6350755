"""Checks that each folder includes only what the architecture allows it.

Usage, from the project's root: check_includes.py FILE ...
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each library, with the start of its headers' paths.
LIBRARIES = {
    "CLI11": ("CLI/",),
    "fmt": ("fmt/",),
    "JSON": ("nlohmann/",),
    "libexif": ("libexif/",),
    "libzip": ("zip.h",),
    "LLVM": ("llvm/", "llvm-c/", "lld/"),
    "OpenCL": ("CL/",),
    "protobuf": ("google/", "onnx/"),
    "stb": ("stb/",),
    "XGBoost": ("xgboost/",),
}

# What a board runs, and so what builds without the compiler.
ON_BOARD = {"support", "runtime", "driver/run"}
COMPILER = {"support", "runtime", "ir", "passes", "ops", "graph", "codegen", "driver", "driver/run", "fmt", "JSON"}

# What each folder may include besides itself and the system's headers: folders, single headers and libraries.
ALLOWED = {
    "runtime": {"OpenCL"},
    "support": {"runtime/abi.h", "runtime/descriptor.h", "runtime/element_type.h", "runtime/rounding.h", "JSON"},
    "ir": {"support", "runtime/abi.h", "fmt", "JSON"},
    "passes": {"support", "ir", "fmt"},
    "ops": {"support", "ir", "runtime/frame_format.h", "fmt"},
    "graph": {"support", "ir", "ops", "runtime/abi.h", "runtime/frame_format.h", "protobuf", "fmt"},
    "codegen": {"support", "ir", "runtime/abi.h", "LLVM", "fmt"},
    "driver": {*COMPILER, "libexif", "libzip", "protobuf", "stb"},
    "driver/run": ON_BOARD,
    "autotune": {*COMPILER, "autotune/worker", "XGBoost"},
    "autotune/worker": {*ON_BOARD, "JSON"},
    "quantize": {*COMPILER, "protobuf"},
    "tools/common": {*ON_BOARD, "CLI11", "JSON"},
    "tools/kiln-run": {*ON_BOARD, "autotune/worker", "tools/common", "CLI11"},
    "tools/kiln": {*COMPILER, "autotune", "autotune/worker", "quantize", "tools/common", "CLI11"},
}
UNRESTRICTED = {"tests", "bench", "examples"}

# Any other folder in angle brackets is a library that has yet to be listed above.
SYSTEM_FOLDERS = {"sys", "linux", "asm"}

INCLUDE = re.compile(r'\s*#\s*include\s*(?P<quote>[<"])(?P<header>[^>"{]+)[>"]')  # Not a generator's "{name}.h".


def folder_of(path: str) -> str:
    """The innermost folder with a rule of its own, or else the outermost."""
    inner = "/".join(path.split("/")[:2])
    return inner if inner in ALLOWED else path.partition("/")[0]


def owner(header: str, *, quoted: bool) -> str | None:
    """The folder or library that a header belongs to, or None for the system."""
    for library, prefixes in LIBRARIES.items():
        if header.startswith(prefixes):
            return library
    folder, slash, _ = header.partition("/")
    is_system = not quoted and (not slash or folder in SYSTEM_FOLDERS)
    return None if is_system else folder_of(header)


def violations(path: Path, text: str) -> Iterator[str]:
    """A message for each forbidden include in a file. `path` is relative to the root."""
    folder = folder_of(path.as_posix())
    if folder in UNRESTRICTED:
        return
    if folder not in ALLOWED:
        yield f"{path}: scripts/check_includes.py has no rule for the folder '{folder}'"
        return
    allowed = {folder, *ALLOWED[folder]}
    for number, line in enumerate(text.splitlines(), start=1):
        if not (match := INCLUDE.match(line)):
            continue
        header = match["header"]
        used = owner(header, quoted=match["quote"] == '"')
        if ".." in header or (used is not None and not allowed & {used, header}):
            choices = ", ".join(sorted(allowed))
            yield f"{path}:{number}: {folder} may not include {header}; it may use {choices}, by paths from the root"


def main() -> int:
    found = [message for path in map(Path, sys.argv[1:]) for message in violations(path, path.read_text("utf-8"))]
    for message in found:
        print(message, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
