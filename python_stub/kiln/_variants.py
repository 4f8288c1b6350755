"""Decides which shapes and values an ONNX model is compiled for, as a session meets them."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kiln import _module_cache
from kiln._compiler import CompileOptions, OnnxModel, compile
from kiln._errors import InputError
from kiln._model import Array, Model, PathLike
from kiln._module_cache import digest, digest_of_arrays
from kiln._onnx_file import OnnxFile
from kiln._programs import logger
from kiln._ranges import Ranges, Shapes, holds, most_elements, ranges_around

_MOST_LOADED = 16
_MOST_SPECIALISED = 2
# A session that keeps to one or two shapes for this many runs gets modules for them, whatever earlier sessions saw.
_STEADY_RUNS = 100
# Memory is planned for a range's greatest shape, so an earlier session's inputs count only within this ratio of sizes.
_MOST_RATIO = 16


class _Variant(NamedTuple):
    """The model as compiled on seeing some shapes, and for the values of the inputs that it does not take."""

    shapes: Shapes
    fixed: dict[str, Array]
    model: Model

    def serves(self, feeds: Mapping[str, Array]) -> bool:
        return (
            feeds.keys() == self.shapes.keys()
            and all(info.takes(feeds[info.name].shape) for info in self.model.inputs)
            and all(_same(feeds[name], array) for name, array in self.fixed.items())
        )

    @property
    def has_ranges(self) -> bool:
        return any(info.least_shape for info in self.model.inputs)


class Variants:
    """Compiles for the shapes that it first sees, and for ranges around them if they keep changing.

    It keeps the modules in memory and on disk. Shapes from earlier sessions count too, so a command that is run on
    one picture after another does not compile for each.
    """

    def __init__(self, model: OnnxModel, log: PathLike | None, options: CompileOptions) -> None:
        self._file = OnnxFile(model)
        self.interface = self._file.interface
        self._log = None if log is None else Path(log).absolute()
        self._options = options
        self._model_digest = self._digest_of_model()
        self._variants: list[_Variant] = []  # The latest first.
        self._takes_ranges = True
        self._specialises = True
        self._runs: Counter[tuple[tuple[int, ...], ...]] = Counter()  # By shapes, until there are too many.
        self._compiling: dict[int, threading.Lock] = {}  # For each process, since `fork` copies a lock as held.

    def model_for(self, feeds: dict[str, Array]) -> Model:
        is_steady = self._count_run(feeds)
        if model := self._loaded_for(feeds, is_steady):
            return model
        with self._compiling.setdefault(os.getpid(), threading.Lock()):
            if model := self._loaded_for(feeds, is_steady):
                return model
            try:
                model = self._find_or_compile(feeds, is_steady)
            except InputError as error:
                if not (model := self._loaded_for(feeds, is_steady=False)):
                    raise
                self._specialises = False
                logger.warning("the model keeps its module for ranges, since it cannot be compiled again: %s", error)
                return model
            taken = {info.name for info in model.inputs}
            fixed = {name: array.copy() for name, array in feeds.items() if name not in taken}
            self._variants = [_Variant(_shapes(feeds), fixed, model), *self._variants][:_MOST_LOADED]
            return model

    def _count_run(self, feeds: dict[str, Array]) -> bool:
        """Whether the session has kept to a few shapes for long enough that these deserve a module of their own."""
        if not self._specialises or len(self._runs) > _MOST_SPECIALISED:
            return False
        shapes = tuple(array.shape for array in feeds.values())
        self._runs[shapes] += 1
        return self._runs[shapes] >= _STEADY_RUNS

    def _loaded_for(self, feeds: dict[str, Array], is_steady: bool) -> Model | None:
        ranged = None
        for variant in self._variants:
            if variant.serves(feeds):
                if not variant.has_ranges:
                    return variant.model  # The fastest.
                ranged = variant.model
        return None if is_steady else ranged

    def _find_or_compile(self, feeds: dict[str, Array], is_steady: bool) -> Model:
        inputs = {each.name: feeds[each.name] for each in self.interface.inputs}
        weights = {name: array for name, array in feeds.items() if name not in inputs}
        shapes = _shapes(inputs)
        family = self._family(weights)
        history = [each for each in _module_cache.history(family) if _are_near(each.shapes, shapes)]
        stored = [] if is_steady else [each.ranges for each in history if holds(each.ranges, shapes)]
        for ranges in shapes, *sorted(stored, key=most_elements):
            if model := _module_cache.find(family, ranges, inputs, self._options.get("threads", 0)):
                return model

        options: CompileOptions = {**self._options, "constants": weights}
        if not is_steady and (wider := self._ranges_for(shapes, [each.shapes for each in history])):
            try:
                return self._compile(family, wider, feeds, {**options, "shapes": wider})
            except InputError as error:
                # The shapes themselves may be at fault, and then this raises.
                model = self._compile(family, shapes, feeds, options)
                self._takes_ranges = False
                logger.warning("the model is compiled for each new shape, since it cannot take ranges: %s", error)
                return model
        return self._compile(family, shapes, feeds, options)

    def _family(self, weights: dict[str, Array]) -> str:
        """A digest of all that a module depends on, except its inputs."""
        target = Path(self._options.get("target", "host"))
        settings = [_module_cache.machine(), sorted(self._options.items()), target.is_file() and target, self._log]
        return digest([self._model_digest, *settings, digest_of_arrays(weights)])

    def _ranges_for(self, shapes: Shapes, earlier: list[Shapes]) -> Ranges | None:
        seen = [{name: variant.shapes[name] for name in shapes} for variant in self._variants] + earlier
        others = {tuple(each[name] for name in shapes) for each in seen} - {tuple(shapes.values())}
        if not self._takes_ranges or len(others) < _MOST_SPECIALISED:
            return None
        return ranges_around(self.interface.inputs, [*seen, shapes])

    def _compile(self, family: str, ranges: Ranges, feeds: dict[str, Array], options: CompileOptions) -> Model:
        inputs = {each.name: feeds[each.name] for each in self.interface.inputs}
        model = self._compiled(inputs, options, _shapes(feeds))
        if self._digest_of_model() != self._model_digest:
            raise InputError(f"{self._file.files[0]} has changed since the session was made\n  make a new session")
        _module_cache.store(family, ranges, inputs, model)
        return model

    def _compiled(self, inputs: dict[str, Array], options: CompileOptions, shapes: Shapes) -> Model:
        """Values that decide a shape are compiled in, which is fastest, unless they keep changing and need not be."""
        source = self._file.current()[0]
        if sum(variant.shapes == shapes for variant in self._variants) >= _MOST_SPECIALISED:
            general: CompileOptions = {"shapes": {name: a.shape for name, a in inputs.items() if a.ndim}, **options}
            with suppress(InputError):
                return compile(source, log=self._log, **general)
        return compile(source, inputs=inputs, log=self._log, **options)

    def _digest_of_model(self) -> str:
        return digest(self._file.current())


def _shapes(arrays: Mapping[str, Array]) -> Shapes:
    return {name: array.shape for name, array in arrays.items()}


def _are_near(one: Shapes, other: Shapes) -> bool:
    smaller, larger = sorted(map(most_elements, (one, other)))
    return larger <= _MOST_RATIO * smaller


def _same(given: Array, fixed: Array) -> bool:
    return (given.dtype, given.shape) == (fixed.dtype, fixed.shape) and given.tobytes() == fixed.tobytes()
