"""Checks that each folder includes only what the architecture allows it.

Usage, from the project's root: check_includes.py FILE ...
"""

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
    "nanobind": ("nanobind/",),
    "OpenCL": ("CL/",),
    "protobuf": ("google/", "onnx/"),
    "stb": ("stb/",),
    "XGBoost": ("xgboost/",),
}

# What each folder may include besides itself and the system's headers: folders, single headers and libraries.
ALLOWED = {
    "ir": {"fmt"},
    "passes": {"ir", "fmt"},
    "ops": {"ir", "fmt"},
    "graph": {"ir", "ops", "protobuf", "fmt"},
    "codegen": {"ir", "runtime/abi.h", "LLVM", "fmt"},
    "runtime": {"OpenCL"},
    "runner": {"runtime", "CLI11", "JSON"},
    "autotune": {"ir", "passes", "ops", "codegen", "runtime", "runner", "fmt", "JSON", "XGBoost"},
    "driver": {"ir", "passes", "ops", "graph", "codegen", "runtime", "runner", "autotune", *LIBRARIES},
    "python_stub": {"runtime/kiln.h", "nanobind"},
}
UNRESTRICTED = {"tests", "bench", "examples"}

# Any other folder in angle brackets is a library that has yet to be listed above.
SYSTEM_FOLDERS = {"sys", "linux", "asm"}

INCLUDE = re.compile(r'\s*#\s*include\s*(?P<quote>[<"])(?P<header>[^>"{]+)[>"]')  # Not a generator's "{name}.h".


def owner(header: str, *, quoted: bool) -> str | None:
    """The folder or library that a header belongs to, or None for the system."""
    for library, prefixes in LIBRARIES.items():
        if header.startswith(prefixes):
            return library
    folder, slash, _ = header.partition("/")
    is_system = not quoted and (not slash or folder in SYSTEM_FOLDERS)
    return None if is_system else folder


def violations(path: Path, text: str) -> Iterator[str]:
    """A message for each forbidden include in a file. `path` is relative to the root."""
    folder = path.parts[0]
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
