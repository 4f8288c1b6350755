"""What an ONNX model declares, and which files it lies in."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message

from kiln._compiler import OnnxModel, Serializable, compile
from kiln._errors import AbsentModelError, InputError, UnreadableModelError
from kiln._interface import Interface, ModelMetadata, NodeArg


class OnnxFile:
    def __init__(self, model: OnnxModel) -> None:
        if isinstance(model, Serializable):
            model = model.SerializeToString()
        self.source = model if isinstance(model, bytes) else Path(model).absolute()
        proto = _parse(self.source)
        # Scripts often delete a temporary model once they have a session.
        self._kept = self.source.open("rb") if isinstance(self.source, Path) else None
        if self._kept:
            weakref.finalize(self, self._kept.close)
        graph = proto.graph

        weights = {tensor.name for tensor in graph.initializer} | {
            each.values.name for each in graph.sparse_initializer
        }
        self.interface = Interface(
            inputs=[_node_arg(value) for value in graph.input if value.name not in weights],
            outputs=[_node_arg(value) for value in graph.output],
            overridable=[_node_arg(value) for value in graph.input if value.name in weights],
            dtypes={
                value.name: onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
                for value in graph.input
                if value.type.tensor_type.elem_type
            },
            metadata=ModelMetadata(
                proto.producer_name,
                graph.name,
                graph.doc_string,
                proto.domain,
                proto.doc_string,
                proto.model_version,
                {entry.key: entry.value for entry in proto.metadata_props},
            ),
        )
        self.files: list[Path] = []
        if isinstance(self.source, Path):
            folder = self.source.parent
            self.files = [self.source, *(folder / name for name in sorted(set(_external_files(proto))))]

    def current(self) -> list[Path] | list[bytes]:
        """The model, and then the files of its weights."""
        if self._kept and len(self.files) == 1 and not self.files[0].exists():
            return [Path(f"/proc/self/fd/{self._kept.fileno()}").read_bytes()]
        return [self.source] if isinstance(self.source, bytes) else self.files


def _parse(source: Path | bytes) -> onnx.ModelProto:
    try:
        proto = onnx.load_model_from_string(source if isinstance(source, bytes) else source.read_bytes())
        if proto.HasField("graph"):
            return proto
    except (OSError, DecodeError):
        pass
    try:
        compile(source)  # The compiler says what the file is instead.
    except InputError as error:
        kind = AbsentModelError if isinstance(source, Path) and not source.exists() else UnreadableModelError
        raise kind(str(error)) from None
    raise InputError("the onnx package cannot read the model\n  update that package, or use kiln.compile")


def _dimension(declared: onnx.TensorShapeProto.Dimension) -> int | str | None:
    is_fixed = declared.HasField("dim_value") and declared.dim_value >= 0
    return int(declared.dim_value) if is_fixed else declared.dim_param or None


def _node_arg(value: onnx.ValueInfoProto) -> NodeArg:
    tensor = value.type.tensor_type
    shape = [_dimension(each) for each in tensor.shape.dim]
    return NodeArg(value.name, f"tensor({onnx.TensorProto.DataType.Name(tensor.elem_type).lower()})", shape)


def _external_files(message: Message) -> Iterator[str]:
    """Tensors lie in attributes, bodies and functions too, so it looks everywhere."""
    if isinstance(message, onnx.TensorProto):
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from _external_files(child)
