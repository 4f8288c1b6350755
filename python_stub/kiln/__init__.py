"""Compiles, tunes and runs ONNX models.

The names in `__all__`, `kiln.backend` and `kiln.farm` are the stable surface. Modules that start with `_` are internal.
"""

from kiln._compiler import CompileOptions, compile, tune
from kiln._errors import DeviceError, InputError, InternalError, KilnError, ModuleError, ResourceError
from kiln._inference_session import GraphOptimizationLevel, InferenceSession, SessionOptions, get_available_providers
from kiln._model import Model, TensorInfo, load
from kiln._native import version as _version

__version__ = _version()

__all__ = [
    "CompileOptions",
    "DeviceError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InputError",
    "InternalError",
    "KilnError",
    "Model",
    "ModuleError",
    "ResourceError",
    "SessionOptions",
    "TensorInfo",
    "compile",
    "get_available_providers",
    "load",
    "tune",
]
