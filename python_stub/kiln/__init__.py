"""Compiles, tunes and runs ONNX models.

The names in `__all__`, `kiln.backend`, `kiln.farm` and `kiln.as_onnxruntime` are the stable surface. Modules that start
with `_` are internal.
"""

from kiln._compiler import CameraOptions, CompileOptions, PictureOptions, compile, quantize, tune
from kiln._errors import DeviceError, InputError, InternalError, KilnError, ModuleError, ResourceError
from kiln._inference_session import InferenceSession
from kiln._io_binding import IOBinding, OrtValue
from kiln._model import Buffer, Model, Run, TensorInfo, load
from kiln._native import version as _version
from kiln._session_options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from kiln._stand_in import replace_onnxruntime

__version__ = _version()

__all__ = [
    "Buffer",
    "CameraOptions",
    "CompileOptions",
    "DeviceError",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "InternalError",
    "KilnError",
    "Model",
    "ModuleError",
    "OrtValue",
    "PictureOptions",
    "ResourceError",
    "Run",
    "RunOptions",
    "SessionOptions",
    "TensorInfo",
    "compile",
    "get_available_providers",
    "get_device",
    "load",
    "quantize",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "tune",
]
