"""Owns the runtime's handles, and turns its statuses into exceptions."""

from __future__ import annotations

import ctypes
import itertools
import operator
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from ctypes import c_char, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kiln import _c_api
from kiln._c_api import library
from kiln._errors import InputError, for_status

Array = NDArray[Any]

# Long enough that a frame's run never waits for the GIL, and short enough that Ctrl-C feels immediate.
SIGNAL_INTERVAL_MS = 200
_NEVER = 2**63 - 1


class Port(NamedTuple):
    name: str
    type: int
    shape: tuple[int, ...]
    sizing: int
    least_shape: tuple[int, ...]
    """Empty for an output."""


def version() -> str:
    return _decoded(library.kiln_version())


def memory_file() -> int:
    """conda's Python lacks `os.memfd_create`."""
    close_on_exec = 1
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"kiln-module", close_on_exec)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


class _Owner:
    """Frees a handle before it drops its other attributes, which the runtime may be using until then."""

    def __init__(self, free: Callable[[c_void_p], None]) -> None:
        self.handle = c_void_p()
        self._free = free  # The module's globals may be gone when the interpreter ends.

    def __del__(self) -> None:
        self._free(self.handle)
        self.handle.value = None

    def __reduce__(self) -> str:
        raise TypeError(f"a {type(self).__name__} of Kiln's runtime cannot be copied or pickled")


class Model(_Owner):
    def __init__(self, source: bytes, is_path: bool, device: str) -> None:
        super().__init__(library.kiln_model_free)
        flags = _c_api.LOAD_SHARED if is_path else 0
        options = _c_api.LoadOptions(ctypes.sizeof(_c_api.LoadOptions), device.encode(), flags)
        if is_path:
            _check(library.kiln_model_load_with_options(source, options, self.handle))
        else:
            _check(library.kiln_model_load_from_memory_with_options(source, len(source), options, self.handle))

    def inputs(self) -> list[Port]:
        return [_port(info.contents) for info in self._listed(library.kiln_model_input)]

    def outputs(self) -> list[Port]:
        return [_port(info.contents) for info in self._listed(library.kiln_model_output)]

    def labels(self) -> list[str]:
        return [_decoded(label) for label in self._listed(library.kiln_model_label)]

    def metadata(self) -> dict[str, str]:
        keys = self._listed(library.kiln_model_metadata_key)
        return {_decoded(key): _decoded(library.kiln_model_metadata(self.handle, key)) for key in keys}

    def device_name(self) -> str:
        return _decoded(library.kiln_model_device_name(self.handle))

    def _listed(self, item_at: Callable[[c_void_p, int], Any]) -> Iterator[Any]:
        """The items before the first null. Empty text is not null."""
        items = (item_at(self.handle, index) for index in itertools.count())
        return itertools.takewhile(lambda item: item or item == b"", items)


class Buffer(_Owner):
    def __init__(self, model: Model, size: int) -> None:
        super().__init__(library.kiln_buffer_free)
        self._size = size
        _check(library.kiln_buffer_create(model.handle, size, self.handle))

    def bytes(self) -> Array | None:
        """An array that keeps the buffer alive, or None while a GPU has it."""
        address = library.kiln_buffer_data(self.handle)
        return None if address is None else np.asarray(Memory(address, self._size, self))


class Memory:
    """Bytes that NumPy can view. The view holds this object, and so the owner."""

    def __init__(self, address: int, size: int, owner: object) -> None:
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (address, False)}
        self._owner = owner


class Session(_Owner):
    """Takes one array for each input and output, of the right type and in C order."""

    def __init__(self, model: Model, threads: int, memory_limit: int) -> None:
        super().__init__(library.kiln_session_free)
        self._shapes = [port.shape for port in model.inputs()]
        # A `kiln_input` or `kiln_output` is two words: an address and a size.
        self._inputs = (c_size_t * (2 * len(self._shapes)))()
        self._outputs = (c_size_t * (2 * len(model.outputs())))()
        self._started: object = None
        self._raised: list[BaseException] = []
        signals = _handle_signals(self._raised)
        next(signals)
        self._timer = _c_api.CancelTimer(_c_api.ShouldCancel(signals.send), SIGNAL_INTERVAL_MS * 10**6, _NEVER)
        options = _c_api.SessionOptions(
            ctypes.sizeof(_c_api.SessionOptions),
            threads,
            memory_limit,
            ctypes.cast(library.kiln_internal_ask_when_due, c_void_p),
            ctypes.addressof(self._timer),
        )
        # ctypes wraps a number that does not fit.
        for name, given in ("threads", threads), ("memory_limit", memory_limit):
            if getattr(options, name) != operator.index(given):
                raise InputError(f"`{name}` cannot be {given}\n  give a positive number, or 0 for the default")
        _check(library.kiln_session_create_with_options(model.handle, options, self.handle))

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array], handles_signals: bool) -> None:
        self._timer.due_ns = 0 if handles_signals else _NEVER
        status = self._submit(library.kiln_session_run, inputs, outputs)
        if self._raised:
            raise self._raised.pop()
        _check(status)

    def start(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self._timer.due_ns = _NEVER
        self._started = (inputs, outputs)
        _check(self._submit(library.kiln_session_start, inputs, outputs))

    def poll(self, milliseconds: int) -> bool:
        return bool(library.kiln_session_poll(self.handle, milliseconds))

    def wait(self) -> None:
        """Called once `poll` says that it will not block."""
        status = library.kiln_session_wait(self.handle)
        self._started = None
        _check(status)

    def cancel(self) -> None:
        library.kiln_session_cancel(self.handle)

    def output_shape(self, index: int) -> tuple[int, ...]:
        """Before any run, each dimension that varies is 0."""
        info = library.kiln_session_output(self.handle, index).contents
        return tuple(info.shape[: info.rank])

    def copy_output(self, index: int) -> Array:
        """Its bytes."""
        info = library.kiln_session_output(self.handle, index).contents
        return np.array(Memory(info.data, info.bytes, self)) if info.bytes else np.empty(0, np.uint8)

    def _submit(self, function: Callable[..., int], inputs: Sequence[Array], outputs: Sequence[Array]) -> int:
        for index, array in enumerate(inputs):
            if array.shape != self._shapes[index]:
                self._set_input_shape(index, array.shape)
        _describe(inputs, self._inputs)
        _describe(outputs, self._outputs)
        return function(self.handle, self._inputs, len(inputs), self._outputs, len(outputs))

    def _set_input_shape(self, index: int, shape: tuple[int, ...]) -> None:
        self._shapes[index] = (-1,)  # Unknown, should a signal's handler raise before the last line.
        _check(library.kiln_session_set_input_shape(self.handle, index, (c_int64 * len(shape))(*shape), len(shape)))
        self._shapes[index] = shape


def _handle_signals(raised: list[BaseException]) -> Generator[int, object, None]:
    """Yields 1 if a signal's handler has raised, which cancels the run, and otherwise 0.

    ctypes discards an exception that leaves a callback. A handler may run at the very start of a function, before any
    `try`, whereas a generator resumes inside one.
    """
    result = 0
    while True:
        try:
            while True:
                yield result
                result = 0
                ctypes.pythonapi.PyErr_CheckSignals()
        except GeneratorExit:
            return
        except BaseException as error:
            raised.append(error)
            result = 1


def _describe(arrays: Sequence[Array], words: ctypes.Array[c_size_t]) -> None:
    at = 0
    for array in arrays:
        try:
            # Several times as fast as `array.ctypes`.
            words[at] = ctypes.addressof(c_char.from_buffer(array.data))
        except (TypeError, ValueError):  # It is read-only or empty.
            words[at] = array.ctypes.data
        words[at + 1] = array.nbytes
        at += 2


def _check(status: int) -> None:
    if status != _c_api.OK:
        raise for_status(status, _decoded(library.kiln_last_error()))


def _decoded(text: bytes) -> str:
    """Names in a module, and so in messages, need not be UTF-8."""
    return text.decode("utf-8", "backslashreplace")


def _port(info: _c_api.TensorInfo) -> Port:
    least_shape = tuple(info.least_shape[: info.rank]) if info.least_shape else ()
    return Port(_decoded(info.name), info.type, tuple(info.shape[: info.rank]), info.sizing, least_shape)
