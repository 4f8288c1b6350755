"""Kiln as an `onnx.backend`: give this module to `onnx.backend.test.BackendTest`, or call `prepare`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Union

import numpy as np
from numpy.typing import ArrayLike

from kiln._errors import InputError
from kiln._inference_session import InferenceSession
from kiln._model import Array
from kiln._programs import require_compiler

require_compiler("kiln.backend", ImportError)

import onnx  # noqa: E402
from onnx.backend.base import Backend, BackendRep, namedtupledict  # noqa: E402

__all__ = ["KilnBackend", "KilnRep", "prepare", "run_model", "run_node", "supports_device"]

Inputs = Union[Mapping[str, ArrayLike], Sequence[ArrayLike], Array]


class KilnRep(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._outputs = namedtupledict("Outputs", [output.name for output in session.get_outputs()])

    def run(self, inputs: Inputs, **options: Any) -> tuple[Array, ...]:  # noqa: ANN401
        """The result can be indexed by position or by name."""
        if options:
            raise InputError(f"`run` has no option '{min(options)}'\n  give options to `prepare`")
        if not isinstance(inputs, Mapping):
            names = [each.name for each in self._session.get_inputs()]
            values = [inputs] if isinstance(inputs, (np.ndarray, np.generic)) else inputs
            if len(values) != len(names):
                raise InputError(f"{len(values)} input(s) are given\n  the model takes {names}")
            inputs = dict(zip(names, values))
        outputs: tuple[Array, ...] = self._outputs(*self._session.run(None, inputs))
        return outputs


class KilnBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        """A GPU is chosen by the `target` of `prepare`."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> KilnRep:  # noqa: ANN401
        """`options` are those of `kiln.InferenceSession`."""
        if not cls.supports_device(device):
            raise InputError(f"there is no device '{device}'\n  leave it out, and for a GPU give target='cuda'")
        return KilnRep(InferenceSession(model, **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[ArrayLike],
        device: str = "CPU",
        outputs_info: object = None,  # The compiler works them out.
        **options: Any,  # noqa: ANN401
    ) -> tuple[Array, ...]:
        names = list(filter(None, node.input))
        if len(inputs) != len(names):
            raise InputError(f"{len(inputs)} input(s) are given\n  the node takes {names}")
        feeds = {name: np.asarray(value) for name, value in zip(names, inputs)}
        declared = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = onnx.helper.make_opsetid(node.domain, options.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", declared, outputs), opset_imports=[opset])
        return cls.prepare(model, device, **options).run(feeds)


prepare = KilnBackend.prepare
run_model = KilnBackend.run_model
run_node = KilnBackend.run_node
supports_device = KilnBackend.supports_device
