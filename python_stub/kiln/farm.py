"""Tunes on a farm of identical boards, through a Ray cluster. It needs the package's `[ray]` extra."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Optional

from kiln import _compiler
from kiln._compiler import CompileOptions
from kiln._errors import InputError, ResourceError
from kiln._model import PathLike
from kiln._programs import logger, require_compiler, run_compiler

require_compiler("kiln.farm", ImportError)

from kiln._onnx_file import OnnxFile  # noqa: E402

try:
    import ray
    from ray.exceptions import RayError, RayTaskError
except ImportError as error:
    raise ImportError("kiln.farm needs Ray\n  install the package again with its [ray] extra") from error

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["tune"]

_ATTEMPTS = 4
# The layouts and the verdict need the whole model on one board.
_SHARE_OF_SHARDS = 0.75


def tune(
    model: PathLike,
    log: PathLike,
    *,
    seconds: float = 600,
    shards: int | None = None,
    resource: str = "board",
    **options: Unpack[CompileOptions],
) -> None:
    """Tunes a part of the kernels on each board, merges what they found into `log`, and lets one board judge it.

    A board is one unit of the Ray `resource`. If its node sets KILN_RUNNER, that is the command that reaches it.
    """
    if not ray.is_initialized():
        ray.init(address="auto")
    boards = int(ray.cluster_resources().get(resource, 0))
    if boards == 0:
        remedy = f"""start each with: ray start --address ... --resources '{{"{resource}": 1}}'"""
        raise InputError(f"no node of the Ray cluster has the resource '{resource}'\n  {remedy}")
    count = boards if shards is None else shards
    if count < 1:
        raise InputError(f"there cannot be {count} shards\n  leave `shards` out to have one for each board")

    farm = _Farm(model, Path(log), resource, options)
    waves = -(-count // boards)
    farm.run([(index + 1, count) for index in range(count)], seconds * _SHARE_OF_SHARDS / waves)
    farm.run([None], seconds * (1 - _SHARE_OF_SHARDS))


_Shard = Optional[tuple[int, int]]


class _Farm:
    def __init__(self, model: PathLike, log: Path, resource: str, options: CompileOptions) -> None:
        self._log = log
        self._resource = resource
        self._options = options
        # The nodes need share no file system.
        paths = OnnxFile(model).files
        folder = paths[0].parent
        for path in paths[1:]:
            if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()) or ".." in path.parts:
                raise InputError(f"the model's data {path} is not a file in its folder\n  put it there")
        self._files = ray.put({str(path.relative_to(folder)): path.read_bytes() for path in paths})
        target = Path(options.get("target", "host"))
        self._target_file = target.read_bytes() if target.is_file() else None
        self._task = ray.remote(num_cpus=0, resources={resource: 1}, max_retries=0)(_tune_on_node)

    def run(self, shards: list[_Shard], seconds: float) -> None:
        """Merges each shard's records as they arrive, so that a later failure loses none."""

        def start(shard: _Shard) -> ray.ObjectRef[bytes]:
            known = self._log.read_bytes() if self._log.exists() else b""
            return self._task.remote(self._files, self._target_file, known, shard, seconds, self._options)

        running = {start(shard): (shard, 1) for shard in shards}
        try:
            while running:
                task = self._next_finished(list(running))
                shard, attempt = running.pop(task)
                try:
                    self._merge(ray.get(task))
                except RayTaskError as error:
                    raise error.cause from None
                except RayError as error:
                    if attempt == _ATTEMPTS:
                        raise ResourceError(f"{attempt} workers were lost in turn\n  see Ray's logs") from error
                    logger.warning("a worker was lost, so its shard starts again: %s", error)
                    running[start(shard)] = (shard, attempt + 1)
        finally:
            for task in running:
                ray.cancel(task)

    def _next_finished(self, tasks: list[ray.ObjectRef[bytes]]) -> ray.ObjectRef[bytes]:
        """Ray itself would wait for ever for a board to join."""
        patience = 60
        last_seen = time.monotonic()
        while not (finished := ray.wait(tasks, timeout=1)[0]):
            if ray.cluster_resources().get(self._resource):
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > patience:
                raise ResourceError("every board has left the cluster\n  start one and tune again; the log is kept")
        return finished[0]

    def _merge(self, records: bytes) -> None:
        with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
            Path(file.name).write_bytes(records)
            run_compiler(["log", "merge", file.name, f"--output={self._log}"])


def _tune_on_node(
    files: Mapping[str, bytes],
    target_file: bytes | None,
    known: bytes,
    shard: _Shard,
    seconds: float,
    options: CompileOptions,
) -> bytes:
    """The first of `files` is the model. Returns the whole log."""
    with tempfile.TemporaryDirectory(prefix="kiln-") as name:
        folder = Path(name)
        paths = [folder / "model" / relative for relative in files]
        for path, content in zip(paths, files.values()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        if target_file is not None:
            (folder / "target.json").write_bytes(target_file)
            options = {**options, "target": folder / "target.json"}
        log = folder / "log.jsonl"
        log.write_bytes(known)
        runners = [runner] if (runner := os.environ.get("KILN_RUNNER")) else []
        _compiler.tune(paths[0], log, budget=seconds, runners=runners, shard=shard, **options)
        return log.read_bytes()
