"""The settings that scripts for ONNX Runtime commonly make."""

import enum
import logging
from dataclasses import dataclass

from kiln._programs import logger

CPU_PROVIDER = "CPUExecutionProvider"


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


@dataclass
class SessionOptions:
    """Only `intra_op_num_threads` has an effect. Setting any option that is not here is an `AttributeError`."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = 2

    def __setattr__(self, name: str, value: object) -> None:
        if name not in self.__dataclass_fields__:
            raise AttributeError(f"Kiln has no session option '{name}'\n  leave it out")
        super().__setattr__(name, value)


def get_available_providers() -> list[str]:
    """A GPU is chosen by a session's `target`, and not by a provider."""
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """From 0, which shows everything, to 4, which shows only fatal errors."""
    logger.setLevel(logging.DEBUG + 10 * severity)
