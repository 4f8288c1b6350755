"""Keeps compiled modules on disk, so that a script's second start does not compile.

An entry is `FAMILY-RANGES/POSITIONS/VALUES.kiln`. Only compiling tells which inputs decide a shape, so POSITIONS lists
them and VALUES is their digest. RANGES is a digest of the inputs' shapes or ranges, which a file beside POSITIONS
spells out. FAMILY is a digest of all else that a module depends on.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kiln._errors import ModuleError
from kiln._model import Array, Model, load
from kiln._programs import COMPILER, logger
from kiln._ranges import Ranges, Shapes

MOST_BYTES = 4 << 30
_RECORD = "shapes.json"


class Record(NamedTuple):
    """What a module was compiled for, and the shapes that it was first needed for."""

    ranges: Ranges
    shapes: Shapes


def digest(parts: Iterable[object]) -> str:
    """Of bytes, files' contents, and other things' `repr`."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            try:
                total.update(_digest_of_file(part))
            except OSError as error:  # The compiler will refuse it, with a remedy.
                total.update(repr(error).encode())
        else:
            total.update(hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return total.hexdigest()[:32]


def _digest_of_file(path: Path) -> bytes:
    total = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total.update(block)
    return total.digest()


def digest_of_arrays(arrays: Mapping[str, Array]) -> str:
    return digest(part for name, a in sorted(arrays.items()) for part in (name, a.dtype.str, a.shape, a.tobytes()))


@cache
def machine() -> str:
    """The compiler, and what `--target host` goes by. A home folder may be shared between machines."""
    first_cpu = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    steady = [line for line in first_cpu if line.startswith(("model", "flags", "cache", "Features", "CPU "))]
    return digest([COMPILER, steady, len(os.sched_getaffinity(0))])


def _root() -> Path | None:
    chosen = os.environ.get("KILN_CACHE_DIR")
    if chosen is None:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiln" / "modules"
    return Path(chosen) / "modules" if chosen else None


def _entry(folder: Path, feeds: Mapping[str, Array]) -> Path:
    names = sorted(feeds)
    fixed = [names[int(position)] for position in folder.name.split("-")[1:]]
    return folder / f"{digest_of_arrays({name: feeds[name] for name in fixed})}.kiln"


def _key(family: str, ranges: Ranges) -> str:
    return f"{family}-{digest([json.dumps(ranges)])}"


def history(family: str) -> list[Record]:
    root = _root()
    records = []
    for path in sorted(root.glob(f"{family}-*/{_RECORD}")) if root else ():
        with suppress(OSError, ValueError):  # Another process is writing it, or it is damaged.
            ranges, shapes = json.loads(path.read_bytes())
            records.append(Record(ranges, {name: tuple(shape) for name, shape in shapes.items()}))
    return records


def find(family: str, ranges: Ranges, feeds: Mapping[str, Array], threads: int) -> Model | None:
    root = _root()
    for folder in (root / _key(family, ranges)).glob("fixed*") if root else ():
        path = _entry(folder, feeds)
        with suppress(ModuleError):  # Absent or damaged, so it is compiled again.
            model = load(path, threads=threads)
            with suppress(OSError):
                os.utime(path)
            return model
    return None


def store(family: str, ranges: Ranges, feeds: Mapping[str, Array], model: Model) -> None:
    if (root := _root()) is None:
        return
    taken = {info.name for info in model.inputs}
    positions = "".join(f"-{position}" for position, name in enumerate(sorted(feeds)) if name not in taken)
    path = _entry(root / _key(family, ranges) / f"fixed{positions}", feeds)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        model.save(path)
        record = Record(ranges, {name: array.shape for name, array in feeds.items()})
        (path.parents[1] / _RECORD).write_text(json.dumps(record))
        _trim(root)
    except OSError as error:
        logger.warning("the compiled model is not cached: %s; set KILN_CACHE_DIR to a writable folder", error)


def _trim(root: Path) -> None:
    """Deletes the least recently used."""
    with suppress(FileNotFoundError):  # Another process is doing the same.
        entries = {path: path.stat() for path in root.glob("*/fixed*/*.kiln")}
        total = 0
        for path in sorted(entries, key=lambda path: -entries[path].st_mtime):
            total += entries[path].st_size
            if total > MOST_BYTES:
                path.unlink()
