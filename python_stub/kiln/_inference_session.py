"""Stands in for ONNX Runtime's `InferenceSession`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from kiln._compiler import CompileOptions, OnnxModel, check_options
from kiln._errors import InputError, KilnError
from kiln._interface import ModelMetadata, NodeArg, interface_of_module
from kiln._io_binding import IOBinding, OrtValue
from kiln._model import Array, Model, PathLike, TensorInfo, as_array, load, new_buffer
from kiln._programs import require_compiler
from kiln._session_options import (
    CPU_PROVIDER,
    Providers,
    RunOptions,
    SessionOptions,
    get_available_providers,
    warn_of_unused_providers,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from kiln import _variants

_MODULE_MAGIC = b"\x89KILN"
_TERMINATE_INTERVAL_MS = 10
_FROM_RUN = ("shapes", "constants", "outputs")


class SessionKeywords(CompileOptions, total=False):
    """Those of `kiln.compile`, except `shapes`, `constants` and `outputs`."""

    log: PathLike | None


# From `replace_onnxruntime`.
defaults: SessionKeywords = {}


def check_keywords(options: SessionKeywords) -> None:
    if refused := options.keys() & _FROM_RUN:
        raise InputError(f"a session takes its {min(refused)} from `run`\n  leave that out, or use kiln.compile")
    check_options(options, SessionKeywords, but=_FROM_RUN)


class InferenceSession:
    """Runs a `.kiln` module, or an ONNX model, which it compiles as it meets new shapes."""

    def __init__(
        self,
        path_or_bytes: OnnxModel,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **options: Unpack[SessionKeywords],
    ) -> None:
        check_keywords(options)
        self._session_options = sess_options or SessionOptions()
        if self._session_options.intra_op_num_threads:
            options.setdefault("threads", self._session_options.intra_op_num_threads)

        if isinstance(path_or_bytes, (bytes, str, os.PathLike)) and _is_module(path_or_bytes):
            if compiled_in := {name for name, value in options.items() if name != "threads" and value is not None}:
                raise InputError(f"the module is already compiled\n  give `{min(compiled_in)}` to kiln.compile")
            model = load(path_or_bytes, threads=options.get("threads", defaults.get("threads", 0)))
            self._modules: _OneModule | _variants.Variants = _OneModule(model)
            self._has_target = model.device != "cpu"
        else:
            require_compiler("a session for an ONNX model")
            # Importing onnx is slow, and the package may be absent where the compiler is.
            from kiln._variants import Variants

            options = {**defaults, **options}
            log = options.pop("log", None)
            self._modules = Variants(path_or_bytes, log, options)
            self._has_target = "target" in options
        self._interface = self._modules.interface
        self._output_names = [output.name for output in self._interface.outputs]
        self.set_providers(providers, provider_options)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._interface.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._interface.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._interface.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self._interface.metadata

    def get_session_options(self) -> SessionOptions:
        return self._session_options

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """As in ONNX Runtime, a provider that is not available gets a warning, and the CPU's takes its place."""
        warn_of_unused_providers(providers, provider_options, self._has_target)

    def disable_fallback(self) -> None:
        """Kiln never tries a failed run again on another device, so there is nothing to disable."""

    enable_fallback = disable_fallback

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike | OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """The named outputs, or all of them."""
        if unknown := set(output_names or ()).difference(self._output_names):
            raise InputError(f"there is no output '{min(unknown)}'\n  the model gives {self._output_names}")
        results = self._run(input_feed, {}, run_options)
        return [results[self._output_names.index(name)] for name in output_names] if output_names else results

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(array) for array in self.run(output_names, input_dict_ort_values, run_options)]

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not iobinding._outputs:
            raise InputError(f"no output is bound\n  call bind_output for some of {self._output_names}")
        if unknown := iobinding._outputs.keys() - self._output_names:
            raise InputError(f"there is no output '{min(unknown)}'\n  make the binding with this session's io_binding")
        results = self._run(iobinding._inputs, iobinding._writable_in_place(), run_options)
        iobinding._receive(dict(zip(self._output_names, results)))

    def _run(
        self, given: Mapping[str, ArrayLike | OrtValue], bound: Mapping[str, Array], options: RunOptions | None
    ) -> list[Array]:
        """Writes an output straight into its array in `bound`, if that suits it."""
        if options is not None and not isinstance(options, RunOptions):
            raise InputError(f"the run options are a {type(options).__name__}\n  give a kiln.RunOptions, or None")
        _stop_if_terminated(options)
        feeds = self._checked(given)
        model = self._modules.model_for(feeds)
        inputs = [feeds[info.name] for info in model.inputs]
        out = None
        if bound:
            out = [_buffer_for(info, bound.get(name)) for name, info in zip(self._output_names, model.outputs)]
        if options is None:
            return model.run(inputs, out=out)
        run = model.start(inputs, out=out)
        try:
            while not run._session.poll(_TERMINATE_INTERVAL_MS):
                _stop_if_terminated(options)
        except BaseException:
            run._cancel()  # A traceback would keep it going.
            raise
        return run.wait()

    def _checked(self, given: Mapping[str, ArrayLike | OrtValue]) -> dict[str, Array]:
        required = [each.name for each in self._interface.inputs]
        allowed = required + [each.name for each in self._interface.overridable]
        if not set(required) <= given.keys() <= set(allowed):
            raise InputError(f"the inputs given are {list(given)}\n  the model takes {required}")
        feeds = {}
        for name in filter(given.__contains__, allowed):
            value, dtype = given[name], self._interface.dtypes.get(name)
            value = value.numpy() if isinstance(value, OrtValue) else value
            feeds[name] = np.asarray(value) if dtype is None else as_array(value, dtype)
            if dtype is not None and not np.can_cast(feeds[name].dtype, dtype, "equiv"):
                raise InputError(f"the input '{name}' is given {feeds[name].dtype}\n  convert it to {dtype}")
        return feeds


class _OneModule:
    """Takes the place of `Variants` for a model that is already compiled."""

    def __init__(self, model: Model) -> None:
        self.interface = interface_of_module(model)
        self._model = model

    def model_for(self, feeds: Mapping[str, Array]) -> Model:
        return self._model


def _is_module(source: PathLike | bytes) -> bool:
    """By its content too, since some clients take only a name that ends in .onnx."""
    if isinstance(source, bytes):
        return source.startswith(_MODULE_MAGIC)
    if Path(source).suffix == ".kiln":
        return True
    try:
        with Path(source).open("rb") as file:
            return file.read(len(_MODULE_MAGIC)) == _MODULE_MAGIC
    except OSError:
        return False


def _buffer_for(info: TensorInfo, bound: Array | None) -> Array:
    if bound is None or (bound.dtype, bound.shape) != (info.dtype, info.shape) or not bound.flags.carray:
        return new_buffer(info)
    return bound


def _stop_if_terminated(options: RunOptions | None) -> None:
    if options is not None and options.terminate:
        raise KilnError("the run was stopped, because `terminate` is set\n  clear it to run with these options again")
