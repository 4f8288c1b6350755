"""The settings that scripts for ONNX Runtime commonly make."""

from __future__ import annotations

import enum
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Union

from kiln._errors import InputError
from kiln._programs import logger

CPU_PROVIDER = "CPUExecutionProvider"
# They tune an allocator that Kiln has no need of.
_ARENA_OPTIONS = {"arena_extend_strategy", "use_arena"}

Providers = Sequence[Union[str, tuple[str, Mapping[str, Any]]]]


class GraphOptimizationLevel(enum.IntEnum):
    """For scripts that set one. Kiln always optimises, which changes results only by rounding."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """For scripts that set one. Kiln runs one kernel at a time, on all its threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class _Options:
    """Refuses whatever it does not know, since that might have changed an answer."""

    _HARMLESS_ENTRIES: ClassVar[tuple[str, ...]]

    def __setattr__(self, name: str, value: object) -> None:
        if not hasattr(type(self), name):
            raise AttributeError(f"Kiln's {type(self).__name__} has no '{name}'\n  leave it out")
        super().__setattr__(name, value)

    @cached_property
    def _entries(self) -> dict[str, str]:
        return {}

    def _add_entry(self, key: str, value: str) -> None:
        if key not in self._HARMLESS_ENTRIES:
            raise InputError(f"Kiln has no setting '{key}'\n  it takes {', '.join(self._HARMLESS_ENTRIES)}")
        self._entries[key] = value

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise InputError(f"the setting '{key}' has not been added\n  add it first")
        return self._entries[key]


@dataclass
class SessionOptions(_Options):
    """Only `intra_op_num_threads` has an effect. The rest tune ONNX Runtime's own memory, threads and log."""

    _HARMLESS_ENTRIES = ("session.intra_op.allow_spinning", "session.inter_op.allow_spinning")

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = 2
    log_verbosity_level: int = 0
    logid: str = ""
    enable_mem_reuse: bool = True

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._add_entry(key, value)

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)


@dataclass
class RunOptions(_Options):
    """Setting `terminate`, from any thread, stops the runs that have these options. The rest have no effect."""

    _HARMLESS_ENTRIES = ("memory.enable_memory_arena_shrinkage",)

    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._add_entry(key, value)

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)


def warn_of_unused_providers(
    providers: Providers | None, provider_options: Sequence[Mapping[str, Any]] | None, has_target: bool
) -> None:
    if isinstance(providers, str):
        raise InputError(f"the providers are one string\n  give a list, such as ['{CPU_PROVIDER}']")
    pairs = [(each, {}) if isinstance(each, str) else each for each in providers or [CPU_PROVIDER]]
    if (first := pairs[0][0]) != CPU_PROVIDER and not has_target:
        logger.warning(
            "%s is not used, and the model runs on the CPU; for a GPU, give target='cuda' or 'opencl'", first
        )
    given = {name for options in [*(pair[1] for pair in pairs), *(provider_options or ())] for name in options or ()}
    if unused := given - _ARENA_OPTIONS:
        logger.warning("these options of providers have no effect: %s", ", ".join(sorted(unused)))


def get_available_providers() -> list[str]:
    """A GPU is chosen by a session's `target`, and not by a provider."""
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """From 0, which shows everything, to 4, which shows only fatal errors."""
    logger.setLevel(logging.DEBUG + 10 * severity)
