"""Makes an installed Kiln self-contained, and packs it as wheels and an archive. scripts/build-wheel calls it."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
GLIBC = (2, 28)
# Every Linux with glibc has these.
SYSTEM_LIBRARY = re.compile(r"(libc|libdl|libm|libpthread|librt|ld-linux-x86-64)\.so\.\d+")
# Packages whose code is inside the programs, so that no file of theirs shows it.
RUNTIME_PACKAGES = ["cli11", "llvmdev", "nlohmann_json", "opencl-headers"]  # LLVM's licence also covers libc++.
COMPILER_PACKAGES = [*RUNTIME_PACKAGES, "libstdcxx", "lld"]


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=True).stdout


def bundle_libraries(prefix: Path, toolchain: Path) -> list[Path]:
    """Copies the toolchain's libraries that `kiln` loads to lib/kiln, and returns the originals."""
    compiler, folder = prefix / "bin/kiln", prefix / "lib/kiln"
    originals: dict[str, Path] = {}
    waiting = [compiler]
    while waiting:
        for name in output_of("patchelf", "--print-needed", waiting.pop()).split():
            if name not in originals and not SYSTEM_LIBRARY.fullmatch(name):
                originals[name] = (toolchain / "lib" / name).resolve(strict=True)
                waiting.append(Path(shutil.copy(originals[name], folder / name)))
                output_of("strip", "--strip-unneeded", waiting[-1])
    # An RPATH, unlike a RUNPATH, comes before the user's LD_LIBRARY_PATH.
    output_of("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib/kiln", compiler)
    output_of("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", *(folder / name for name in originals))
    return list(originals.values())


def check_portable(prefix: Path) -> None:
    runtime = [prefix / "bin/kiln-run", prefix / "lib/libkiln.so.1"]
    for file in runtime:
        output_of("patchelf", "--remove-rpath", file)
        for name in output_of("patchelf", "--print-needed", file).split():
            if not SYSTEM_LIBRARY.fullmatch(name):
                sys.exit(f"error: {file.name} needs {name}, which not every system has")
    for file in [*runtime, prefix / "bin/kiln", *prefix.glob("lib/kiln/*.so*")]:
        for major, minor in re.findall(r"Name: GLIBC_(\d+)\.(\d+)", output_of("readelf", "--version-info", file)):
            if (int(major), int(minor)) > GLIBC:
                sys.exit(f"error: {file.name} needs glibc {major}.{minor}, which is later than the wheel's")


def licence_files(package: dict[str, Any], toolchain: Path) -> list[Path]:
    """Most packages keep them with their recipe, in the installer's cache. GCC's install them."""
    recipe = Path(package["extracted_package_dir"], "info/licenses")
    files = [file for file in recipe.rglob("*") if file.is_file()]
    files += (toolchain / name for name in package["files"] if name.startswith("share/licenses/"))
    if not files:
        sys.exit(f"error: the licence of {package['name']} is missing\n  remove {toolchain}, and build again")
    return files


def package_notices(toolchain: Path, names: list[str], libraries: Iterable[Path] = ()) -> dict[str, str]:
    """The licences of the named packages, and of those that the libraries belong to, by their titles."""
    records = [json.loads(file.read_text()) for file in sorted(toolchain.glob("conda-meta/*.json"))]
    packages = {package["name"]: package for package in records}
    paths = {str(library.relative_to(toolchain)) for library in libraries}
    notices = {}
    for name, package in packages.items():
        if name in names or paths.intersection(package["files"]):
            files = licence_files(package, toolchain)
            if "GCC-exception" in package["license"]:  # These ship only the exception. GNU Make has the licence itself.
                files += licence_files(packages["make"], toolchain)
            title = f"{name} {package['version']} ({package['license']}), whose recipe in conda-forge names its source"
            notices[title] = "\n\n".join(file.read_text() for file in files)
    return notices


def header_notices(toolchain: Path) -> dict[str, str]:
    """These have their licences only in headers. utf8_range comes with Protocol Buffers."""
    stb = next(file for top in (toolchain, Path("/")) for file in top.glob("usr/include/stb/stb_image_write.h"))
    protobuf = toolchain / "include/google/protobuf/compiler/notices.h"
    return {
        "stb": text_between(stb, "This software is available under 2 licenses", "*/"),
        "utf8_range": text_between(protobuf, "utf8_range\n", "====="),
    }


def text_between(file: Path, start: str, end: str) -> str:
    text = file.read_text()
    return text[text.index(start) :].partition(end)[0]


def write_notices(prefix: Path, part: str, notices: dict[str, str]) -> None:
    file = prefix / f"share/doc/kiln/{part}-notices.txt"
    file.parent.mkdir(parents=True, exist_ok=True)
    heading = f"Kiln's {part} includes code from these:\n\n" + "".join(f"- {title}\n" for title in notices)
    file.write_text(heading + "".join(f"\n\n==== {title}\n\n{text}" for title, text in notices.items()))


def write_wheel(prefix: Path, project: dict[str, Any], platform: str, output: Path) -> None:
    """The package's folder holds both the Python files and the whole prefix."""
    name = f"{project['name'].replace('-', '_')}-{project['version']}"
    with tempfile.TemporaryDirectory() as temporary:
        package, information = Path(temporary, "kiln"), Path(temporary, f"{name}.dist-info")
        # A wheel cannot hold links, and only linkers want libkiln.so.
        shutil.copytree(prefix, package, ignore=shutil.ignore_patterns("libkiln.so"))
        shutil.copytree(
            ROOT / "python_stub/kiln", package, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
        )
        fields = [
            "Metadata-Version: 2.1",
            f"Name: {project['name']}",
            f"Version: {project['version']}",
            f"Summary: {project['description']}",
            f"Requires-Python: {project['requires-python']}",
            *(f"Requires-Dist: {requirement}" for requirement in project["dependencies"]),
        ]
        for extra, requirements in project["optional-dependencies"].items():
            fields.append(f"Provides-Extra: {extra}")
            fields += (f'Requires-Dist: {requirement}; extra == "{extra}"' for requirement in requirements)
        programs = {key: value for key, value in project["scripts"].items() if (prefix / "bin" / key).exists()}
        information.mkdir()
        for file, lines in {
            "METADATA": fields,
            "WHEEL": ["Wheel-Version: 1.0", "Generator: kiln", "Root-Is-Purelib: false", f"Tag: py3-none-{platform}"],
            "entry_points.txt": ["[console_scripts]", *(f"{key} = {value}" for key, value in programs.items())],
        }.items():
            (information / file).write_text("\n".join(lines) + "\n")
        output_of(sys.executable, "-m", "wheel", "pack", temporary, "--dest-dir", output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where the compiler and both runtimes are installed; it is changed")
    parser.add_argument("toolchain", type=Path, help="the conda environment that built them")
    parser.add_argument("musl", type=Path, help="the licence of the musl in the static runtime")
    parser.add_argument("output", type=Path, help="the folder for the results, whose earlier ones are replaced")
    arguments = parser.parse_args()
    prefix, toolchain, output = arguments.prefix, arguments.toolchain.resolve(), arguments.output
    board = prefix / "lib/kiln/aarch64"

    libraries = bundle_libraries(prefix, toolchain)
    check_portable(prefix)
    runtime_notices = package_notices(toolchain, RUNTIME_PACKAGES)
    write_notices(board, "runtime", runtime_notices)
    write_notices(prefix / "lib/kiln/aarch64-musl", "runtime", runtime_notices | {"musl": arguments.musl.read_text()})
    write_notices(prefix, "runtime", runtime_notices | package_notices(toolchain, ["libstdcxx"]))
    write_notices(
        prefix, "compiler", package_notices(toolchain, COMPILER_PACKAGES, libraries) | header_notices(toolchain)
    )

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    project["version"] = output_of(prefix / "bin/kiln", "--version").split()[-1]
    runtime = project | {
        "name": "kiln-runtime",
        "description": "Runs the modules that the Kiln compiler writes",
        "dependencies": [requirement for requirement in project["dependencies"] if requirement.startswith("numpy")],
        "optional-dependencies": {},
    }
    output.mkdir(parents=True, exist_ok=True)
    for earlier in output.glob("kiln*"):
        earlier.unlink()
    write_wheel(prefix, project, "manylinux_{}_{}_x86_64".format(*GLIBC), output)
    write_wheel(board, runtime, "manylinux2014_aarch64", output)
    with tempfile.TemporaryDirectory() as temporary:
        name = f"kiln-{project['version']}"
        shutil.copytree(prefix, Path(temporary, name), symlinks=True)
        shutil.make_archive(str(output / f"{name}-linux-x86_64"), "gztar", temporary, name)
    for file in sorted(output.glob("kiln*")):
        print(f"{file}: {file.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
