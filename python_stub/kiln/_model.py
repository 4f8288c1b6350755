"""A compiled module, run on NumPy arrays."""

from __future__ import annotations

import errno
import math
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Union

import numpy as np
from numpy.typing import ArrayLike

from kiln import _native
from kiln._errors import InputError, KilnError, ModuleError, ResourceError

PathLike = Union[str, os.PathLike[str]]
Array = _native.Array
Sizing = Literal["fixed", "bounded", "unbounded"]

_SIZINGS: tuple[Sizing, ...] = ("fixed", "bounded", "unbounded")
DTYPES = {
    1: "f4",
    2: "u1",
    3: "i1",
    4: "u2",
    5: "i2",
    6: "i4",
    7: "i8",
    9: "?",
    10: "f2",
    11: "f8",
    12: "u4",
    13: "u8",
}


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. Unless `sizing` is "fixed", `shape` is the most that it can be, with -1 for no bound."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    sizing: Sizing
    least_shape: tuple[int, ...] | None = None
    """Of an input that has ranges, their lower ends."""

    def __str__(self) -> str:
        sizes = (str(most) if least == most else f"{least}..{most}" for least, most in self._ranges())
        return f"'{self.name}' ({self.dtype}[{', '.join(sizes)}])"

    def takes(self, shape: Sequence[int]) -> bool:
        """Whether an input may have that shape."""
        if self.least_shape is None or len(shape) != len(self.shape):
            return tuple(shape) == self.shape
        return all(least <= size <= most for size, (least, most) in zip(shape, self._ranges()))

    def _ranges(self) -> list[tuple[int, int]]:
        return list(zip(self.least_shape or self.shape, self.shape))


class Buffer:
    """Comes from `Model.buffer`. It stands in for an array among a run's inputs, or in `out`."""

    def __init__(self, model: _native.Model, info: TensorInfo) -> None:
        self.dtype = info.dtype
        self.shape = (0,) if info.sizing == "unbounded" else info.shape
        self._memory = _native.Buffer(model, math.prod(self.shape) * self.dtype.itemsize)

    @property
    def array(self) -> Array:
        """A view of the memory, which is valid until a run uses the buffer. OpenCL may then move it."""
        memory = self._memory.bytes()
        if memory is None:
            raise InputError("the buffer is in use by a run, or its GPU has been lost\n  wait for that run first")
        return memory.view(self.dtype).reshape(self.shape)


Inputs = Union[Mapping[str, Union[ArrayLike, Buffer]], Sequence[Union[ArrayLike, Buffer]]]
Outputs = Sequence[Union[Array, Buffer]]


class Run:
    """Comes from `Model.start`. Dropping it before it has ended cancels it."""

    def __init__(self, model: Model, session: _native.Session, out: Outputs) -> None:
        self._model = model
        self._session = session
        self._out = out
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._outcome: list[Array] | KilnError | None = None

    def done(self) -> bool:
        """Whether `wait` would return at once."""
        return self._outcome is not None or self._session.poll(0)

    def wait(self) -> list[Array]:
        """Returns or raises what `Model.run` would, as often as it is called."""
        with self._lock:
            if self._outcome is None:
                self._outcome = self._finish()
        if isinstance(self._outcome, KilnError):
            raise self._outcome
        return self._outcome

    def _cancel(self) -> None:
        """Returns once the run has ended."""
        self._session.cancel()
        with suppress(KilnError):
            self.wait()

    def _finish(self) -> list[Array] | KilnError:
        while not self._session.poll(_native.SIGNAL_INTERVAL_MS):
            pass
        try:
            self._session.wait()
            return self._model._results(self._session, self._out)
        except KilnError as error:
            return error
        finally:
            if os.getpid() == self._process:  # A child of fork can never finish its parent's run.
                self._model._idle.append(self._session)


class _ModuleFile:
    """A copy of a file in memory, or if `shared` the file itself, whatever then happens to its name."""

    def __init__(self, path: Path, shared: bool) -> None:
        try:
            with path.open("rb") as file:
                descriptor = os.dup(file.fileno()) if shared else _native.memory_file()
                weakref.finalize(self, os.close, descriptor)
                self.path = Path(f"/proc/self/fd/{descriptor}")
                if not shared:
                    shutil.copyfile(f"/proc/self/fd/{file.fileno()}", self.path)
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise ResourceError(f"{path}: {error.strerror}\n  close some files or models") from None
            raise ModuleError(f"{path}: {error.strerror}\n  give the path of a module from kiln.compile") from None
        self._name = path

    def load(self, device: str) -> _native.Model:
        try:
            return _native.Model(os.fsencode(self.path), True, device)
        except KilnError as error:
            raise type(error)(str(error).replace(str(self.path), str(self._name))) from None


class Model:
    """Comes from `kiln.compile` or `kiln.load`. Any number of threads may run it at once."""

    def __init__(
        self, source: Path | bytes, threads: int = 0, device: str = "", memory_limit: int = 0, shared: bool = False
    ) -> None:
        if shared and isinstance(source, bytes):
            raise InputError("a module in memory cannot be shared\n  load it from a file")
        self._source = source if isinstance(source, bytes) else _ModuleFile(source, shared)
        self._threads = threads
        self._device = device
        self._memory_limit = memory_limit
        self._idle: list[_native.Session] = []

    def __reduce__(self) -> tuple[type[Model], tuple[bytes, int, str, int]]:
        return Model, (self._bytes(), self._threads, self._device, self._memory_limit)

    def _bytes(self) -> bytes:
        return self._source if isinstance(self._source, bytes) else self._source.path.read_bytes()

    @cached_property
    def _loaded(self) -> _native.Model:
        """Only on demand, because a module for another machine can still be saved."""
        if isinstance(self._source, bytes):
            return _native.Model(self._source, False, self._device)
        return self._source.load(self._device)

    @cached_property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return tuple(_tensor_info(port) for port in self._loaded.inputs())

    @cached_property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return tuple(_tensor_info(port) for port in self._loaded.outputs())

    @property
    def labels(self) -> list[str]:
        """The names of the classes, from class 0."""
        return self._loaded.labels()

    @property
    def metadata(self) -> dict[str, str]:
        """The ONNX file's, and keys that begin with "kiln." if it takes a frame or gives boxes."""
        return self._loaded.metadata()

    @property
    def device(self) -> str:
        """The GPU's name, or "cpu"."""
        return self._loaded.device_name()

    def save(self, path: PathLike) -> None:
        """Writes the module. It appears by a rename, so a process that has the old one loaded is unharmed."""
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
            copy = Path(folder) / "module"
            copy.write_bytes(self._bytes())
            copy.replace(path)

    def __call__(self, *inputs: ArrayLike | Buffer) -> list[Array]:
        return self.run(inputs)

    def run(self, inputs: Inputs, *, out: Outputs | None = None) -> list[Array]:
        """Runs once, without the GIL. The results are new arrays, or views of `out`, shaped like `outputs`."""
        arrays, buffers = self._input_arrays(inputs), self._checked_buffers(out)
        session = self._take_session()
        try:
            session.run(arrays, list(map(_array_in, buffers)), threading.current_thread() is threading.main_thread())
            return self._results(session, buffers)
        finally:
            self._idle.append(session)

    def start(self, inputs: Inputs, *, out: Outputs | None = None) -> Run:
        """Starts the same run on another thread. Leave the inputs and `out` alone until it has been waited for."""
        arrays, buffers = self._input_arrays(inputs), self._checked_buffers(out)
        session = self._take_session()
        session.start(arrays, list(map(_array_in, buffers)))
        return Run(self, session, buffers)

    def buffer(self, info: TensorInfo) -> Buffer:
        """Memory for one of `inputs` or `outputs`, which an integrated GPU uses in place and another copies by DMA."""
        if not isinstance(info, TensorInfo):
            raise InputError(f"a buffer cannot be made for {info!r}\n  give one of the model's `inputs` or `outputs`")
        return Buffer(self._loaded, info)

    def _least_output_shapes(self) -> list[tuple[int, ...]]:
        """With 0 for each dimension that varies. Only before the first run, which would replace them."""
        session = self._take_session()
        self._idle.append(session)
        return [session.output_shape(index) for index in range(len(self.outputs))]

    def _input_arrays(self, inputs: Inputs) -> list[Array]:
        return [_fitted(value, info) for value, info in zip(self._in_order(inputs), self.inputs)]

    def _results(self, session: _native.Session, out: Outputs) -> list[Array]:
        return [_result(session, index, info, _array_in(out[index])) for index, info in enumerate(self.outputs)]

    def _in_order(self, given: Inputs) -> Sequence[ArrayLike | Buffer]:
        if isinstance(given, Mapping):
            if given.keys() == {info.name for info in self.inputs}:
                return [given[info.name] for info in self.inputs]
            cause = f"the inputs given are {list(given)}"
        elif isinstance(given, (np.ndarray, Buffer)):
            cause = "the inputs are one bare array, and not a list or a dict of arrays"
        elif len(given) == len(self.inputs):
            return given
        else:
            cause = f"{len(given)} input(s) are given"
        raise InputError(f"{cause}\n  the model takes {', '.join(map(str, self.inputs)) or 'none'}")

    def _checked_buffers(self, out: Outputs | None) -> Outputs:
        if out is None:
            return [new_buffer(info) for info in self.outputs]
        if len(out) != len(self.outputs):
            raise InputError(f"`out` has {len(out)} array(s)\n  give one for each of the {len(self.outputs)} output(s)")
        for array, info in zip(map(_array_in, out), self.outputs):
            has_room = info.sizing == "unbounded" or array.shape == info.shape
            if array.dtype != info.dtype or not has_room or not array.flags.carray:
                raise InputError(
                    f"`out` does not suit the output {info}\n  give such an array, writable and in C order"
                )
        return list(out)

    def _take_session(self) -> _native.Session:
        try:
            return self._idle.pop()
        except IndexError:
            return _native.Session(self._loaded, self._threads, self._memory_limit)


def load(
    module: PathLike | bytes, *, threads: int = 0, device: str = "", memory_limit: int = 0, shared: bool = False
) -> Model:
    """Loads a `.kiln` file, or its bytes. A module holds native code: trust it as you would a shared library."""
    source = module if isinstance(module, bytes) else Path(module).absolute()
    model = Model(source, threads=threads, device=device, memory_limit=memory_limit, shared=shared)
    model._idle.append(model._take_session())  # So that a bad module or option fails here.
    return model


def _tensor_info(port: _native.Port) -> TensorInfo:
    least_shape = port.least_shape if port.least_shape not in ((), port.shape) else None
    return TensorInfo(port.name, np.dtype(DTYPES[port.type]), port.shape, _SIZINGS[port.sizing], least_shape)


def as_array(value: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """Python's own numbers have no width, so they take `dtype` if it holds them. An array keeps its type."""
    array = np.asarray(value)
    if hasattr(value, "dtype") or array.dtype.kind not in "biuf":
        return array
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
    return converted if dtype.kind == "f" or converted.tolist() == array.tolist() else array


def _array_in(memory: Array | Buffer) -> Array:
    return memory.array if isinstance(memory, Buffer) else memory


def _fitted(value: ArrayLike | Buffer, info: TensorInfo) -> Array:
    """Copies only an array that is strided, unaligned or in the other byte order."""
    array = value.array if isinstance(value, Buffer) else as_array(value, info.dtype)
    has_type = array.dtype == info.dtype
    if not info.takes(array.shape) or not (has_type or np.can_cast(array.dtype, info.dtype, "equiv")):
        raise InputError(
            f"the input {info} is given {array.dtype}{list(array.shape)}\n"
            "  convert it, or compile the model for the shape that you need"
        )
    if has_type and array.flags.c_contiguous and array.flags.aligned:
        return array
    return np.array(array, info.dtype, order="C")


def new_buffer(info: TensorInfo) -> Array:
    return np.empty(0 if info.sizing == "unbounded" else info.shape, info.dtype)


def _result(session: _native.Session, index: int, info: TensorInfo, buffer: Array) -> Array:
    if info.sizing == "fixed":
        return buffer
    shape = session.output_shape(index)
    if info.sizing == "bounded":
        return buffer.reshape(-1)[: math.prod(shape)].reshape(shape)
    return session.copy_output(index).view(info.dtype).reshape(shape)
