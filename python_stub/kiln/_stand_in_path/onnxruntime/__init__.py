"""What `import onnxruntime` finds after `kiln.replace_onnxruntime()`."""

from typing import NoReturn

from kiln import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    IOBinding,
    OrtValue,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from kiln._interface import ModelMetadata, NodeArg

from . import capi

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]

# Clients compare this with a release of ONNX Runtime's. The two folders of metadata have the same.
__version__ = "1.20.0+kiln"


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"Kiln's stand-in for ONNX Runtime has no '{name}'\n  it has {', '.join(__all__)}")
