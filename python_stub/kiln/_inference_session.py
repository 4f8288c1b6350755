"""Stands in for ONNX Runtime's `InferenceSession` in ordinary scripts."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kiln import _module_cache
from kiln._compiler import CompileOptions, OnnxModel, check_options, compile
from kiln._errors import InputError
from kiln._model import Array, Model, PathLike, as_array
from kiln._module_cache import digest, digest_of_arrays
from kiln._programs import logger
from kiln._ranges import Ranges, ranges_around
from kiln._session_options import CPU_PROVIDER, SessionOptions, get_available_providers

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from kiln._onnx_file import ModelMetadata, NodeArg

_MOST_LOADED = 16
_MOST_SPECIALISED = 2


class _Variant(NamedTuple):
    """The model as compiled on seeing some shapes, and for the values of the inputs that it does not take."""

    shapes: dict[str, tuple[int, ...]]
    fixed: dict[str, Array]
    model: Model

    def serves(self, feeds: Mapping[str, Array]) -> bool:
        return (
            feeds.keys() == self.shapes.keys()
            and all(info.takes(feeds[info.name].shape) for info in self.model.inputs)
            and all(_same(feeds[name], array) for name, array in self.fixed.items())
        )


class InferenceSession:
    """Compiles the model for the shapes that it first sees, and for ranges around them if they keep changing.

    It keeps the results in memory and on disk.
    """

    def __init__(
        self,
        path_or_bytes: OnnxModel,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        log: PathLike | None = None,
        **options: Unpack[CompileOptions],
    ) -> None:
        from kiln._onnx_file import OnnxFile  # Importing onnx is slow, and `kiln.load` has no need of it.

        names = [each if isinstance(each, str) else each[0] for each in providers or [CPU_PROVIDER]]
        if names[0] != CPU_PROVIDER and "target" not in options:
            logger.warning(
                "%s is not used, and the model runs on the CPU; for a GPU, give target='cuda' or 'opencl'", names[0]
            )
        if any(provider_options or ()):
            logger.warning("provider_options have no effect")
        check_options(options)
        if refused := options.keys() & {"shapes", "constants", "outputs"}:
            raise InputError(f"a session takes its {min(refused)} from `run`\n  leave that out, or use kiln.compile")
        if sess_options is not None and sess_options.intra_op_num_threads:
            options.setdefault("threads", sess_options.intra_op_num_threads)

        self._file = OnnxFile(path_or_bytes)
        self._log = None if log is None else Path(log).absolute()
        self._options = options
        self._model_digest = self._digest_of_model()
        self._variants: list[_Variant] = []  # The latest first.
        self._takes_ranges = True
        self._compiling: dict[int, threading.Lock] = {}  # For each process, since `fork` copies a lock as held.

    def get_inputs(self) -> list[NodeArg]:
        return list(self._file.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._file.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._file.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self._file.metadata

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike], run_options: None = None
    ) -> list[Array]:
        """The named outputs, or all of them."""
        if run_options is not None:
            raise InputError("Kiln has no run options\n  leave them out")
        declared = [output.name for output in self._file.outputs]
        if unknown := set(output_names or ()) - set(declared):
            raise InputError(f"there is no output '{min(unknown)}'\n  the model gives {declared}")
        feeds = self._checked(input_feed)
        model = self._model_for(feeds)
        results = model.run([feeds[info.name] for info in model.inputs])
        return [results[declared.index(name)] for name in output_names] if output_names else results

    def _checked(self, given: Mapping[str, ArrayLike]) -> dict[str, Array]:
        required = [each.name for each in self._file.inputs]
        allowed = required + [each.name for each in self._file.overridable]
        if not set(required) <= given.keys() <= set(allowed):
            raise InputError(f"the inputs given are {list(given)}\n  the model takes {required}")
        feeds = {}
        for name in filter(given.__contains__, allowed):
            dtype = self._file.dtypes.get(name)
            feeds[name] = np.asarray(given[name]) if dtype is None else as_array(given[name], dtype)
            if dtype is not None and not np.can_cast(feeds[name].dtype, dtype, "equiv"):
                raise InputError(f"the input '{name}' is given {feeds[name].dtype}\n  convert it to {dtype}")
        return feeds

    def _model_for(self, feeds: dict[str, Array]) -> Model:
        if model := self._loaded_for(feeds):
            return model
        with self._compiling.setdefault(os.getpid(), threading.Lock()):
            if model := self._loaded_for(feeds):
                return model
            model = self._find_or_compile(feeds)
            taken = {info.name for info in model.inputs}
            fixed = {name: array.copy() for name, array in feeds.items() if name not in taken}
            self._variants = [_Variant(_shapes(feeds), fixed, model), *self._variants][:_MOST_LOADED]
            return model

    def _loaded_for(self, feeds: dict[str, Array]) -> Model | None:
        # The earliest variants are for single shapes, and so the fastest.
        return next((variant.model for variant in reversed(self._variants) if variant.serves(feeds)), None)

    def _find_or_compile(self, feeds: dict[str, Array]) -> Model:
        inputs = {each.name: feeds[each.name] for each in self._file.inputs}
        weights = {name: array for name, array in feeds.items() if name not in inputs}
        options: CompileOptions = {**self._options, "constants": weights}
        if ranges := self._ranges_for(inputs):
            try:
                return self._cached(inputs, weights, ranges, {**options, "shapes": ranges})
            except InputError as error:
                self._takes_ranges = False
                logger.warning("the model is compiled for each new shape, since it cannot take ranges: %s", error)
        return self._cached(inputs, weights, _shapes(inputs), options)

    def _ranges_for(self, inputs: dict[str, Array]) -> Ranges | None:
        seen = [{name: variant.shapes[name] for name in inputs} for variant in self._variants]
        others = {tuple(shapes.values()) for shapes in seen} - {tuple(_shapes(inputs).values())}
        if not self._takes_ranges or len(others) < _MOST_SPECIALISED:
            return None
        return ranges_around(self._file.inputs, [*seen, _shapes(inputs)])

    def _cached(
        self, inputs: dict[str, Array], weights: dict[str, Array], shapes: Ranges, options: CompileOptions
    ) -> Model:
        target = Path(self._options.get("target", "host"))
        settings = [_module_cache.machine(), sorted(self._options.items()), target.is_file() and target, self._log]
        key = digest([self._model_digest, *settings, shapes, digest_of_arrays(weights)])
        if model := _module_cache.find(key, inputs, self._options.get("threads", 0)):
            return model

        model = self._compile(inputs, options, _shapes({**inputs, **weights}))
        if self._digest_of_model() != self._model_digest:
            raise InputError(f"{self._file.files[0]} has changed since the session was made\n  make a new session")
        _module_cache.store(key, inputs, model)
        return model

    def _compile(self, inputs: dict[str, Array], options: CompileOptions, shapes: Ranges) -> Model:
        """Values that decide a shape are compiled in, which is fastest, unless they keep changing and need not be."""
        source = self._file.current()[0]
        if sum(variant.shapes == shapes for variant in self._variants) >= _MOST_SPECIALISED:
            general: CompileOptions = {"shapes": {name: a.shape for name, a in inputs.items() if a.ndim}, **options}
            with suppress(InputError):
                return compile(source, log=self._log, **general)
        return compile(source, inputs=inputs, log=self._log, **options)

    def _digest_of_model(self) -> str:
        return digest(self._file.current())


def _shapes(arrays: Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}


def _same(given: Array, fixed: Array) -> bool:
    return (given.dtype, given.shape) == (fixed.dtype, fixed.shape) and given.tobytes() == fixed.tobytes()
