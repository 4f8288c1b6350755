"""What a model takes and gives, in ONNX Runtime's spelling."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kiln._model import Model, TensorInfo


@dataclass(frozen=True)
class NodeArg:
    """An input or output. An open dimension is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    graph_description: str = ""
    domain: str = ""
    description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Interface:
    inputs: list[NodeArg]
    outputs: list[NodeArg]
    overridable: list[NodeArg]
    """Weights that are listed as inputs too."""
    dtypes: dict[str, np.dtype[Any]]
    """Of the inputs that declare one."""
    metadata: ModelMetadata


def type_name(dtype: np.dtype[Any]) -> str:
    name = {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)
    return f"tensor({name})"


def interface_of_module(model: Model) -> Interface:
    """A module keeps no names for its open dimensions, so they are named after their places."""

    def node_arg(info: TensorInfo, least_shape: tuple[int, ...]) -> NodeArg:
        sizes = enumerate(zip(least_shape, info.shape))
        shape = [most if least == most else f"{info.name}_{axis}" for axis, (least, most) in sizes]
        return NodeArg(info.name, type_name(info.dtype), list(shape))

    return Interface(
        inputs=[node_arg(info, info.least_shape or info.shape) for info in model.inputs],
        outputs=[node_arg(info, least) for info, least in zip(model.outputs, model._least_output_shapes())],
        overridable=[],
        dtypes={info.name: info.dtype for info in model.inputs},
        metadata=ModelMetadata(custom_metadata_map=model.metadata),
    )
