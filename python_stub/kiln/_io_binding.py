"""ONNX Runtime's `OrtValue` and `IOBinding`, for tensors in the CPU's memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Union

import numpy as np
from numpy.typing import DTypeLike

from kiln._errors import InputError
from kiln._interface import NodeArg, type_name
from kiln._model import DTYPES, Array
from kiln._native import Memory

if TYPE_CHECKING:
    from kiln._inference_session import InferenceSession

# NumPy's type, or ONNX's number for it.
ElementType = Union[DTypeLike, int]


class OrtValue:
    """A tensor. It shares its memory with the array that it was made from, if that is in C order."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        _require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: ElementType, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        _require_cpu(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    def numpy(self) -> Array:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def update_inplace(self, np_arr: Array) -> None:
        if (np_arr.dtype, np_arr.size) != (self._array.dtype, self._array.size):
            raise InputError(
                f"a value of {_described(self._array)} cannot be updated from {_described(np_arr)}\n"
                "  give as many elements, of the same type"
            )
        self._array[...] = np_arr.reshape(self._array.shape)


class IOBinding:
    """The memory that `run_with_iobinding` reads and writes. Each run sees what the inputs then hold."""

    def __init__(self, session: InferenceSession) -> None:
        self._declared_inputs = session.get_inputs() + session.get_overridable_initializers()
        self._declared_outputs = session.get_outputs()
        self._inputs: dict[str, Array] = {}
        self._outputs: dict[str, Array | None] = {}  # None leaves the memory to the runs.
        self._results: dict[str, Array] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the memory alive."""
        _require_cpu(device_type)
        self.bind_ortvalue_input(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        _require_declared("input", name, self._declared_inputs)
        self._inputs[name] = ortvalue.numpy()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no `buffer_ptr`, the first run makes an array, which later runs fill while its shape fits."""
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._bind_output(name, None)
        elif element_type is None or shape is None:
            raise InputError(f"the output '{name}' is bound to an address alone\n  give `element_type` and `shape` too")
        else:
            self._bind_output(name, _array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, ortvalue.numpy())

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        values = []
        for name, bound in self._outputs.items():
            array = self._results.get(name) if bound is None else bound
            if array is None:
                raise InputError(f"the output '{name}' has no value yet\n  call run_with_iobinding first")
            values.append(OrtValue(array))
        return values

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for in the CPU's memory."""

    def synchronize_outputs(self) -> None:
        """A run has ended when it returns."""

    def _bind_output(self, name: str, array: Array | None) -> None:
        _require_declared("output", name, self._declared_outputs)
        if array is not None and not array.flags.writeable:
            raise InputError(f"the output '{name}' is bound to a read-only array\n  give a writable one")
        self._outputs[name] = array
        self._results.pop(name, None)

    def _writable_in_place(self) -> dict[str, Array]:
        """A recurrent model's state is often bound as an input and as an output, which must then be copied."""
        bound = {name: array for name, array in self._outputs.items() if array is not None}
        arrays = [*self._inputs.values(), *bound.values()]
        return {
            name: array
            for name, array in bound.items()
            if sum(np.may_share_memory(array, other) for other in arrays) == 1
        }

    def _receive(self, results: dict[str, Array]) -> None:
        for name, bound in self._outputs.items():
            result = results[name]
            if bound is None:
                # As in ONNX Runtime, a value from an earlier `get_outputs` sees each later result that fits it.
                earlier = self._results.get(name)
                if earlier is not None and earlier.shape == result.shape:
                    earlier[...] = result
                else:
                    self._results[name] = result
            elif (bound.dtype, bound.shape) != (result.dtype, result.shape):
                raise InputError(
                    f"the output '{name}' is {_described(result)}, but it is bound to {_described(bound)}\n"
                    "  bind memory of that type and shape, or bind it by its name alone"
                )
            elif bound is not result:
                bound[...] = result


def _described(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"


def _require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise InputError(
            f"Kiln cannot bind memory on the device '{device_type}'\n"
            "  bind the CPU's memory, or use Model.buffer for memory that a GPU reaches directly"
        )


def _require_declared(kind: str, name: str, declared: Sequence[NodeArg]) -> None:
    names = [each.name for each in declared]
    if name not in names:
        raise InputError(f"there is no {kind} '{name}'\n  the model's {kind}s are {names}")


def _dtype(element_type: ElementType) -> np.dtype[Any]:
    dtype = np.dtype(element_type) if not isinstance(element_type, int) else np.dtype(DTYPES.get(element_type, object))
    if dtype not in map(np.dtype, DTYPES.values()):
        raise InputError(f"there is no element type {element_type!r}\n  give one such as numpy.float32")
    return dtype


def _array_at(address: int, element_type: ElementType, shape: Sequence[int]) -> Array:
    dtype = _dtype(element_type)
    if not all(isinstance(size, (int, np.integer)) and size >= 0 for size in shape):
        raise InputError(f"memory cannot have the shape {list(shape)}\n  give a number for each dimension")
    if 0 in shape:
        return np.empty(shape, dtype)
    if not address:
        raise InputError("`buffer_ptr` is null\n  give the address of the tensor's first element")
    return np.asarray(Memory(address, math.prod(map(int, shape)) * dtype.itemsize, None)).view(dtype).reshape(shape)
