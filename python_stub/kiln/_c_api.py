"""The declarations of runtime/kiln.h, for ctypes, so that the same files serve every Python and CPU."""

from __future__ import annotations

import ctypes
import platform
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any

LIBRARY = Path(__file__).parent / "lib" / "libkiln.so.1"

OK = 0
LOAD_SHARED = 1

ShouldCancel = ctypes.CFUNCTYPE(c_int, c_void_p)


class TensorInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
        ("sizing", c_int),
        ("data", c_void_p),
        ("least_shape", POINTER(c_int64)),
    )


class LoadOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("device", c_char_p), ("flags", c_uint64))


class SessionOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("threads", c_int),
        ("memory_limit", c_size_t),
        ("should_cancel", c_void_p),
        ("context", c_void_p),
    )


class CancelTimer(ctypes.Structure):
    """From runtime/cancel_timer.h."""

    _fields_ = (("should_cancel", ShouldCancel), ("interval_ns", c_int64), ("due_ns", c_int64))


_HANDLE_OUT = POINTER(c_void_p)
_RUN = (c_int, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t)

# The result, and then the parameters. These may block or take long, so they release the GIL.
_SLOW: dict[str, tuple[Any, ...]] = {
    "kiln_model_load_with_options": (c_int, c_char_p, POINTER(LoadOptions), _HANDLE_OUT),
    "kiln_model_load_from_memory_with_options": (c_int, c_char_p, c_size_t, POINTER(LoadOptions), _HANDLE_OUT),
    "kiln_model_free": (None, c_void_p),
    "kiln_session_create_with_options": (c_int, c_void_p, POINTER(SessionOptions), _HANDLE_OUT),
    "kiln_session_free": (None, c_void_p),
    "kiln_session_run": _RUN,
    "kiln_session_start": _RUN,
    "kiln_session_poll": (c_int, c_void_p, c_uint),
    "kiln_buffer_create": (c_int, c_void_p, c_size_t, _HANDLE_OUT),
    "kiln_buffer_free": (None, c_void_p),
}
# These keep the GIL, since getting it back from a busy thread takes milliseconds.
_QUICK: dict[str, tuple[Any, ...]] = {
    "kiln_version": (c_char_p,),
    "kiln_last_error": (c_char_p,),
    "kiln_model_device_name": (c_char_p, c_void_p),
    "kiln_model_input": (POINTER(TensorInfo), c_void_p, c_size_t),
    "kiln_model_output": (POINTER(TensorInfo), c_void_p, c_size_t),
    "kiln_model_label": (c_char_p, c_void_p, c_size_t),
    "kiln_model_metadata_key": (c_char_p, c_void_p, c_size_t),
    "kiln_model_metadata": (c_char_p, c_void_p, c_char_p),
    "kiln_session_set_input_shape": (c_int, c_void_p, c_size_t, POINTER(c_int64), c_size_t),
    "kiln_session_wait": (c_int, c_void_p),  # Called only once it will not block.
    "kiln_session_cancel": (None, c_void_p),
    "kiln_session_output": (POINTER(TensorInfo), c_void_p, c_size_t),
    "kiln_buffer_data": (c_void_p, c_void_p),
    "kiln_internal_ask_when_due": (c_int, c_void_p),
}


def _load() -> ctypes.CDLL:
    try:
        slow, quick = ctypes.CDLL(str(LIBRARY)), ctypes.PyDLL(str(LIBRARY))
    except OSError as error:
        remedy = f"install Kiln's wheel for Linux on {platform.machine()}; the source folder alone cannot be imported"
        raise ImportError(f"Kiln's runtime does not load: {error}\n  {remedy}") from None
    for loaded, signatures in (slow, _SLOW), (quick, _QUICK):
        for name, (result, *parameters) in signatures.items():
            function = loaded[name]
            function.restype, function.argtypes = result, parameters
            setattr(slow, name, function)
    return slow


library = _load()
